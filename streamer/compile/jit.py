"""How kernels are compiled and cached: every numba option is chosen here."""

import hashlib
import inspect
import logging
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event, types
from numba.extending import overload_method
from platformdirs import user_cache_path

from streamer.compile.linking import Loop, Part

Function = TypeVar("Function", bound=Callable[..., Any])
# These files hold no kernel, but they change the machine code of all kernels.
SHAPING = ("events.py", "structured.py", "compile/jit.py", "compile/linking.py")
Class = TypeVar("Class", bound=type)

# Kernels allocate nothing, so they can do without reference counts, which cost more than most
# of them do. Division by zero gives infinity, as in NumPy.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
PART = OPTIONS | {"pipeline_class": Part}


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call. From Python it runs as it is written."""
    return cast(Function, numba.extending.register_jitable(**PART)(function))


def vectorised(function: Function) -> Function:
    """A kernel whose sums may be reordered into SIMD lanes. NaN and infinity stay intact."""
    options = PART | {"fastmath": {"reassoc", "contract", "nsz", "arcp"}}
    return cast(Function, numba.extending.register_jitable(**options)(function))


def entry(function: Function) -> Function:
    """Compile a loop that Python calls, and keep the machine code on disk."""
    shared, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_cache_folder())
    try:
        return cast(Function, numba.njit(cache=True, pipeline_class=Loop, **OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = shared


def methods(cls: Class) -> Class:
    """Let kernels call the methods of a NamedTuple. A loop is then compiled once per class."""
    for name, method in vars(cls).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            _register(name, method)
    return cls


def _register(name: str, method: Callable[..., Any]) -> None:
    def choose(self: Any, *arguments: Any) -> Callable[..., Any] | None:
        # numba asks only the first overload of a name, so each answers for every class.
        return getattr(self.instance_class, name, None)

    choose.__signature__ = inspect.signature(method)  # type: ignore[attr-defined]
    overload_method(types.BaseNamedTuple, name, jit_options=PART)(choose)


@cache
def _cache_folder() -> Path:
    """Named after all the kernels' source, since numba only notices edits to a loop's own file."""
    package = Path(__file__).parents[1]
    sources = (path.read_bytes() for path in sorted(package.rglob("*.py")))
    kernels = [source for source in sources if b"streamer.compile.jit" in source]
    digest = hashlib.sha256(
        b"".join([*kernels, *((package / name).read_bytes() for name in SHAPING)])
    )
    root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("streamer")
    return Path(root, digest.hexdigest()[:16])


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the pause, once."""

    announced = False

    def on_start(self, started: Any) -> None:
        if not self.announced and started.data["dispatcher"].__module__.startswith("streamer."):
            self.announced = True
            logging.getLogger("streamer").info("Compiling the detector. Later runs skip this.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
