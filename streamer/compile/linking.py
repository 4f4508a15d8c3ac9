"""Kernels become machine code only as part of a loop, and each loop has its own copies.

By default numba optimises and assembles every kernel by itself, then again within each caller. That
doubles the wait. A loop also calls whichever copy of a kernel its process met first, so a process
that has just compiled differs in the last bits from one that loads the cache.

This is the one file that reaches into numba, and the reason that its version is bounded.
"""

from typing import Any

from numba.core import codegen, compiler


class _PartLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code to be linked in, which never runs by itself."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> "_PartLibrary":
        return self

    def set_env(self, name: str, environment: Any) -> None:
        """numba calls this on `codegen`, to write into machine code that a part does not have."""


class _LoopLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"
        super()._optimize_final_module()


class Part(compiler.Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, _: None, *rest: Any) -> None:
        super().__init__(typing, target, _PartLibrary(target.codegen(), "streamer"), *rest)


class Loop(compiler.Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, _: None, *rest: Any) -> None:
        library = _LoopLibrary(target.codegen(), "streamer")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)
