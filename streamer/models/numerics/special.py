"""SciPy's special functions for kernels, and the tests on Student's t that models share."""

from collections.abc import Callable

from llvmlite.binding import add_symbol
from numba.core import types
from numba.extending import get_cython_function_address, overload
from scipy.special import cython_special

from streamer.compile.jit import OPTIONS, kernel


def _borrow(name: str) -> Callable[[float, float], float]:
    """Link to a function of two doubles by its name. numba cannot cache a call by address."""
    fused = f"__pyx_fuse_0{name}"  # the version for doubles, where there is one for floats too
    exported = fused if fused in cython_special.__pyx_capi__ else name
    add_symbol(f"streamer_{name}", get_cython_function_address(cython_special.__name__, exported))
    signature = types.float64(types.float64, types.float64, types.intc)
    external = types.ExternalFunction(f"streamer_{name}", signature)

    def function(first: float, second: float) -> float:
        return float(getattr(cython_special, name)(float(first), float(second)))

    overload(function, jit_options=OPTIONS)(
        lambda first, second: lambda first, second: external(float(first), float(second), 0)
    )
    return function


gammainc, gammaincc = _borrow("gammainc"), _borrow("gammaincc")
stdtr, stdtrit = _borrow("stdtr"), _borrow("stdtrit")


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
    return -stdtrit(degrees, max(tail, 1e-100))  # farther out it overflows


@kernel
def tail_level(level: float, side: int) -> float:
    """The share of a test's level that one tail gets. Bounds never cross the middle."""
    return min(level, 0.5) if side else level / 2
