"""Compiles kernels only as part of a loop, and gives each loop its own copies of them.

By default numba optimises and assembles every kernel by itself, and then again inside each caller,
which doubles the wait. A loop also calls whichever copy of a kernel its process met first. A
process that has just compiled would then differ in the last bits from one that loads the cache.

numba has no option for either, so this file overrides private methods of its code libraries.
"""

from typing import Any

from numba.core import codegen, compiler


class _PartLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A kernel's LLVM code, which is linked into loops and never runs by itself."""

    def _optimize_final_module(self) -> None:
        """Skipped, since the loop is optimised as a whole."""

    def _finalize_final_module(self) -> None:
        """Mark the library as ready for linking, without making machine code from it."""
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
        """Make the linked kernels private to this loop, so that no other copy can replace them."""
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"
        super()._optimize_final_module()


class PartCompiler(compiler.Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, _: None, *rest: Any) -> None:
        super().__init__(typing, target, _PartLibrary(target.codegen(), "streamer"), *rest)


class LoopCompiler(compiler.Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, _: None, *rest: Any) -> None:
        library = _LoopLibrary(target.codegen(), "streamer")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)
