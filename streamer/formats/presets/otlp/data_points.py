"""The data points of a poll as columns, which are the same for both encodings."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, Protocol

from streamer.events import Indices, Records
from streamer.formats.records.rejects import Fault, Losses
from streamer.structured import Record

# The shapes of a metric's data, by their field numbers in protobuf.
NO_DATA, GAUGE, SUM, HISTOGRAM, EXPONENTIAL, SUMMARY = 0, 5, 7, 9, 10, 11
CUMULATIVE, NO_RECORDED_VALUE = 2, 1
MALFORMED = Fault("malformed", "The record is not OTLP metrics, in protobuf or JSON.")

Attributes = dict[str, Any]


class DataPoint(Record):
    """A metric without data gets one too, so that it is rejected in its place.

    A point with buckets has two lists of numbers, one after the other in the poll's `words`.
    An explicit histogram has its bounds, and then its counts. An exponential one has its count of
    zeros and its positive counts, and then its negative ones. A summary has only the first list,
    with the level and the value of each quantile in turn.
    """

    origin: int
    series: int  # The number that its parser has given to its resource, scope, name and attributes.
    start: float  # The two times are in nanoseconds, or 0 if they are missing.
    time: float
    value: float  # It is NaN if there is none. With buckets, it is the count of observations.
    word: int  # Where its lists start.
    first_size: Annotated[int, "i4"]
    second_size: Annotated[int, "i4"]
    scale: Annotated[int, "i4"]
    positive_offset: Annotated[int, "i4"]
    negative_offset: Annotated[int, "i4"]
    shape: Annotated[int, "i1"]
    cumulative: bool
    monotonic: bool
    unrecorded: bool


class DataPoints(NamedTuple):
    rows: Records  # of `DataPoint`
    words: Records  # Each is a float's bits, or an unsigned count.
    flaws: dict[int, Fault]  # By row: why its lists could not be read.


class Description(NamedTuple):
    name: str
    counted: bool  # It is a histogram or a summary.
    source: int  # The number of its resource and scope.
    attributes: Attributes


class Parser(Protocol):
    """Attributes repeat, and cost more to read than all the rest. So they wait until asked for."""

    @property
    def size(self) -> int:
        """The bytes that it takes to remember the series."""

    def parse(self, payloads: Sequence[bytes], origins: Indices, losses: Losses) -> DataPoints: ...

    def describe(self, series: int) -> Description:
        """Raises Fault."""

    def source(self, source: int) -> tuple[Attributes, str, str, Attributes]:
        """The resource's attributes, and the scope's name, version and attributes. Raises Fault."""


def bad_attributes() -> Fault:
    return Fault("bad_labels", "The attributes are not a list of keys and values.")


def plain_attributes(pairs: list[Any]) -> Attributes:
    """From attributes as protobuf's JSON has them. Raises Fault."""
    try:
        return _map(pairs)
    except (ValueError, TypeError, AttributeError, OverflowError):
        raise bad_attributes() from None


def _map(pairs: list[Any]) -> Attributes:
    return {str(pair.get("key", "")): _plain(pair.get("value") or {}) for pair in pairs}


def _plain(value: dict[str, Any]) -> Any:
    value = {name: item for name, item in value.items() if item is not None}
    if "arrayValue" in value:
        return list(map(_plain, value["arrayValue"].get("values") or []))
    if "kvlistValue" in value:
        return _map(value["kvlistValue"].get("values") or [])
    if "intValue" in value:
        return int(value["intValue"])
    if type(value.get("doubleValue")) is int:
        return float(value["doubleValue"])
    return next(iter(value.values()), None)
