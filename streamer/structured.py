"""Structured NumPy records whose fields mypy can check.

Kernels keep their state in structured arrays, and numba lets them write `tail.threshold`. A
subclass of `Record` declares those fields once. mypy reads the annotations, and NumPy gets the
same fields from `dtype`. The class itself is never instantiated.

>>> class Tail(Record):
...     threshold: float
...     kept: Annotated[int, "i2"]
...     peaks: Annotated[Rows[float], 2, 8]
>>> np.zeros(3, Tail.dtype)["peaks"].shape
(3, 2, 8)
"""

from typing import Annotated, Any, ClassVar, Protocol, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

Item = TypeVar("Item")


class Rows(Protocol[Item]):
    """An array as a kernel sees it: `Rows[Tail]` is a structured array of `Tail.dtype`."""

    def __getitem__(self, index: int, /) -> Item: ...
    def __setitem__(self, index: int, item: Item, /) -> None: ...
    def __len__(self) -> int: ...


class Record:
    """A field is a `float`, an `int`, a `bool`, another record, or an array of one of these.

    In `Annotated`, a string is the NumPy type where 8 bytes are too many, and whole numbers are
    the shape of an array. The array's own type is `Rows[...]`, or `Floats` if it is to be sliced.
    A subclass has the fields of its bases first.
    """

    dtype: ClassVar[np.dtype[np.void]]

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True)
        fields = [(name, *_storage(hint)) for name, hint in hints.items() if name != "dtype"]
        cls.dtype = np.dtype(fields, align=True)


def offset(record: type[Record], field: str) -> int:
    """The bytes that come before a field."""
    return record.dtype.fields[field][1]  # type: ignore[index]


def _storage(hint: Any) -> tuple[Any, tuple[int, ...]]:
    """The NumPy type and the shape of a field."""
    item, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    shape = tuple(note for note in notes if isinstance(note, int))
    if shape:
        item = get_args(item)[0] if get_origin(item) is Rows else float
    default = item.dtype if issubclass(item, Record) else item
    return next((note for note in notes if isinstance(note, str)), default), shape
