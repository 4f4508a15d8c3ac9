"""Asking the processor to fetch a record before a loop needs it."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

LINE = 64  # The bytes in a cache line.


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, record: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, byte = ir.IntType(32), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        fetch = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        start = builder.bitcast(arguments[0], byte)
        for offset in (*range(0, size.literal_value, LINE), size.literal_value - 1):
            # The three flags say: to be read, into every level of the cache, and as data.
            builder.call(fetch, [builder.gep(start, [word(offset)]), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return (types.void(record, size), generate) if isinstance(size, types.Literal) else None


def prefetch(record: object, size: int) -> None:
    """Start to load the record's first `size` bytes, which is a constant. It changes no result.

    With many series, most of a loop's time would otherwise go on waiting for each one's record.
    """


@overload(prefetch, prefer_literal=True, inline="always")  # type: ignore[untyped-decorator]
def _compiled(record: Any, size: Any) -> Any:
    def call(record: Any, size: Any) -> Any:
        return _prefetch(record, size)

    return call
