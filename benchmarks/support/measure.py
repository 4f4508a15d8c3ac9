"""Timing, and the table that every benchmark prints."""

import operator
import time
from collections.abc import Callable

COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def rate(function: Callable[[], object], count: float, repeats: int = 3) -> float:
    """`count` per second in the fastest call, since noise only ever slows one down."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        best = min(best, time.perf_counter() - start)
    return count / best


class ResultTable:
    """Prints Markdown, a row as soon as it is measured."""

    def __init__(self, title: str) -> None:
        print(f"\n### {title}\n\n| measure | ours | reference | ratio | target |")
        print("|---|--:|--:|--:|---|", flush=True)

    def add(self, measure: str, ours: float, reference: float, unit: str, target: str = "") -> None:
        """`target` bounds the ratio of ours to the reference, as in ">= 0.6"."""
        ratio = ours / reference
        if target:
            comparison, bound = target.split()
            target += ", met" if COMPARISONS[comparison](ratio, float(bound)) else ", MISSED"
        figures = [f"{_rounded(figure)} {unit}" for figure in (ours, reference)]
        print("|", " | ".join([measure, *figures, _rounded(ratio), target]), "|", flush=True)


def _rounded(figure: float) -> str:
    return f"{float(f'{figure:.3g}'):,.0f}" if figure >= 100 else f"{figure:.3g}"
