"""What PyTorch calls when it is imported. It lies outside the package, which it does not import
unless it is asked to."""

import os
import sys


def autoload() -> None:
    value = os.environ.get("VOXDNN_TORCH", "")
    if value not in ("", "0", "1"):
        raise ValueError(f"VOXDNN_TORCH: must be 0 or 1, not {value!r}")
    if value != "1":
        return
    package = sys.modules.get("voxdnn.torch")
    if package is None:
        import voxdnn.torch

        voxdnn.torch.enable()
    else:  # It is what imports PyTorch, and is not ready yet.
        vars(package)["_is_awaited"] = True
