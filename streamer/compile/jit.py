"""The decorators that mark code for compilation. Every numba option is chosen here."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from streamer.compile.binding import bind
from streamer.compile.cache import keep_on_disk
from streamer.compile.linking import LoopCompiler, PartCompiler

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

OPTIONS: dict[str, Any] = {
    # This private option turns reference counting off. Kernels allocate nothing, and counting
    # references to their arrays would take longer than most of them do.
    "_nrt": False,
    "error_model": "numpy",  # Division by zero gives infinity instead of raising.
    "no_cfunc_wrapper": True,  # Nothing calls a kernel from C, so that wrapper is wasted time.
}
PART = OPTIONS | {"pipeline_class": PartCompiler}


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call. From Python it runs as it is written."""
    return cast(Function, numba.extending.register_jitable(**PART)(function))


def vectorised(function: Function) -> Function:
    """A kernel whose sums may be reordered into SIMD lanes. NaN and infinity stay intact."""
    options = PART | {"fastmath": {"reassoc", "contract", "nsz", "arcp"}}
    return cast(Function, numba.extending.register_jitable(**options)(function))


def entry(function: Function) -> Function:
    """Compile a loop that Python calls, and keep the machine code on disk."""
    dispatcher = numba.njit(pipeline_class=LoopCompiler, **OPTIONS)(function)
    keep_on_disk(dispatcher, function)
    return cast(Function, dispatcher)


def methods(cls: Class) -> Class:
    """Let kernels call the public methods of this NamedTuple.

    A loop that takes such a tuple is compiled once for each class, so the calls cost nothing.
    """
    for name, method in vars(cls).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            bind(cls, name, kernel(method))
    return cls
