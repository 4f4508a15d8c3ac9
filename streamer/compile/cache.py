"""Keeps compiled loops on disk, so that only the first run waits for the compiler.

This takes the place of numba's `cache=True`, which falls short in three ways. It notices edits only
to the loop's own file, and not to the kernels that the loop calls. It refuses a folder that it
cannot write to, even when the code is there. And its folder is a setting of the whole process.
"""

import hashlib
import logging
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize
from platformdirs import user_cache_path

from streamer.compile.fingerprint import fingerprint

# The source is read on import. If it were read later, an edit made in between would file the old
# code under the new source's name.
_SOURCE = fingerprint(Path(__file__).parents[1])


def keep_on_disk(dispatcher: Any, function: Callable[..., Any]) -> None:
    # numba has no public way to give a function another cache.
    dispatcher._cache = _DiskCache(f"{function.__module__}.{function.__qualname__}")


class _DiskCache(caching.NullCache):  # type: ignore[misc]
    """One file for each loop, set of argument types and processor."""

    def __init__(self, name: str) -> None:
        self._name = name

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            saved_for, code = pickle.loads(self._path(signature, context).read_bytes())
        except Exception:  # A damaged pickle can raise anything, and compiling again mends it.
            saved_for = None
        if saved_for == signature:
            # `_rebuild` and `_reduce` are how numba's own cache loads and saves machine code.
            return compiler.CompileResult._rebuild(context, *code)
        _log_once(logging.INFO, "Compiling the detector. Later runs skip this.")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            return  # The code holds addresses that are only valid in this process.
        data = serialize.dumps((signature, compiled._reduce()))
        try:
            _write_atomically(self._path(signature, compiled.target_context), data)
        except (OSError, RuntimeError) as error:  # The latter is for a user who has no home.
            cause = getattr(error, "strerror", "no home folder")
            _log_once(
                logging.WARNING,
                f"Cannot save the compiled code ({cause}), so the next start will compile again. "
                "Set NUMBA_CACHE_DIR to a folder that can be written.",
            )

    def _path(self, signature: Any, context: Any) -> Path:
        target = (sys.implementation.cache_tag, numba.__version__, context.codegen().magic_tuple())
        variant = hashlib.sha256(repr((signature, target)).encode()).hexdigest()[:16]
        root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("streamer")
        return Path(root, _SOURCE, f"{self._name}.{variant}")


def _write_atomically(path: Path, data: bytes) -> None:
    """Workers that start together compile together, and none may read half a file."""
    draft = path.with_name(uuid.uuid4().hex)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


@cache
def _log_once(level: int, message: str) -> None:
    logging.getLogger("streamer").log(level, message)
