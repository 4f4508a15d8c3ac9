"""SciPy's special functions for kernels, and the tests on Student's t that models share."""

from streamer.compile.borrowing import borrow
from streamer.compile.jit import kernel

gammainc, gammaincc = borrow("gammainc"), borrow("gammaincc")
stdtr, stdtrit = borrow("stdtr"), borrow("stdtrit")


@kernel
def student_tail(t: float, degrees: float) -> float:
    """P(T >= t). Infinite degrees of freedom give the normal distribution."""
    return stdtr(degrees, -t)


@kernel
def student_p(t: float, degrees: float, side: int) -> float:
    """The p-value of a t test in the given direction."""
    tail = student_tail(side * t if side else abs(t), degrees)
    return tail if side else 2 * tail


@kernel
def student_critical(tail: float, degrees: float) -> float:
    """The t at which `student_tail` falls to `tail`."""
    return -stdtrit(degrees, max(tail, 1e-100))  # SciPy overflows on smaller tails.


@kernel
def tail_level(level: float, side: int) -> float:
    """The part of a test's level that one tail gets. The cap keeps a bound on its own side."""
    return min(level, 0.5) if side else level / 2
