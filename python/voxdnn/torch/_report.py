"""What the backend has run, and what it has left to PyTorch."""

from collections import Counter
from typing import Any

from .. import _binding
from ._recipes import Row


class Report(list[dict[str, Any]]):
    """A list that prints as a table."""

    def __str__(self) -> str:
        lines = [("calls", "operator", "algorithm", "problem")]
        for row in self:
            problem = row["problem"] + (f"  # {row['reason']}" if row["reason"] else "")
            lines.append(
                (str(row["calls"]), row["operator"], row["algorithm"] or "PyTorch", problem)
            )
        widths = [max(len(line[column]) for line in lines) for column in range(3)]
        return "\n".join(
            f"{calls:>{widths[0]}}  {operator:{widths[1]}}  {algorithm:{widths[2]}}  {problem}"
            for calls, operator, algorithm, problem in lines
        )

    __repr__ = __str__


def report() -> Report:
    """The distinct calls since the backend was last turned on, the most frequent first.

    Each is a dict of `operator`, `problem`, `calls`, `algorithm` (None if PyTorch's kernel ran) and
    `reason` (why it did). A convolution's backward call has one for each gradient.
    """
    recipes, unrecorded = _binding.count_calls()
    calls = Counter({Row("any", "any", None, "there were too many distinct calls"): unrecorded})
    for recipe, ours, theirs, trouble in recipes:
        for row in recipe.rows:
            reason = row.reason or trouble or "there was no memory for its results"
            calls[row] += ours
            calls[row._replace(algorithm=None, reason=reason)] += theirs
    rows = sorted((+calls).items(), key=lambda item: (-item[1], item[0][:2]))
    return Report(
        {
            "operator": row.operator,
            "problem": row.problem,
            "calls": count,
            "algorithm": row.algorithm,
            "reason": row.reason,
        }
        for row, count in rows
    )
