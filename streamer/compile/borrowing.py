"""Lets kernels call SciPy's special functions."""

from collections.abc import Callable

from llvmlite.binding import add_symbol
from numba.core import types
from numba.extending import get_cython_function_address, overload
from scipy.special import cython_special

from streamer.compile.jit import OPTIONS

# Cython adds the last argument to every function that Python can call too. It is not used.
_C_SIGNATURE = "double (double, double, int __pyx_skip_dispatch)"


def borrow(name: str) -> Callable[[float, float], float]:
    """A function of two floats from `scipy.special`, which both kernels and Python can call."""
    # The kernel links to the function by name, because an address would be wrong in the cache.
    symbol = f"streamer_{name}"
    add_symbol(symbol, get_cython_function_address(cython_special.__name__, _export(name)))
    external = types.ExternalFunction(
        symbol, types.float64(types.float64, types.float64, types.intc)
    )

    def function(first: float, second: float) -> float:
        return float(getattr(cython_special, name)(float(first), float(second)))

    overload(function, jit_options=OPTIONS)(
        lambda first, second: lambda first, second: external(float(first), float(second), 0)
    )
    return function


def _export(name: str) -> str:
    """The name under which SciPy exports the function's version for doubles.

    A function that takes several types is exported once for each, with a numbered prefix. Only
    Cython's private table `__pyx_capi__` says which of them has which signature.
    """
    for export in (name, *(f"__pyx_fuse_{number}{name}" for number in range(4))):
        if f'"{_C_SIGNATURE}"' in repr(cython_special.__pyx_capi__.get(export)):
            return export
    raise ImportError(f"This version of SciPy does not export {name} as `{_C_SIGNATURE}`.")
