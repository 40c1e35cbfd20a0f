"""Errors that can be caught both as PyTorch's type and as ours."""

import functools
from typing import Any


class OptionsError(ValueError):
    """The call is sound, but the options that it runs under are not."""


@functools.cache
def _joined(ours: type, theirs: type) -> type:
    members = {"__reduce__": lambda self: (error_of_both, (ours, theirs, str(self)))}
    return type(ours.__name__, (ours, theirs), members)


def error_of_both(ours: Any, theirs: Any, message: str) -> Exception:
    ours = TypeError if issubclass(ours, TypeError) else ValueError
    error: Exception = (theirs if issubclass(theirs, ours) else _joined(ours, theirs))(message)
    return error
