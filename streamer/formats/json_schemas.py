"""JSON Schemas of the input and the output."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from streamer.config.model import MAX_FEATURES
from streamer.events import Alert
from streamer.formats.records.feature_maps import MAX_NAME_LENGTH

DIALECT = "https://json-schema.org/draft/2020-12/schema"


class InputEvent(msgspec.Struct, kw_only=True):
    """One measurement. Other fields are ignored."""

    key: Annotated[
        str | int | None, Meta(description="The series. If absent: the record's key.")
    ] = None
    timestamp: Annotated[
        float | str | None,
        Meta(description="Epoch s, ms, µs or ns, or ISO 8601. If absent: the record's time."),
    ] = None
    value: Annotated[float, Meta(description="Not needed where events are only counted.")]
    features: Annotated[
        Annotated[
            dict[Annotated[str, Meta(max_length=MAX_NAME_LENGTH)], float],
            Meta(max_length=MAX_FEATURES),
        ]
        | None,
        Meta(description="Numbers that the value is judged by."),
    ] = None
    labels: Annotated[dict[str, str] | None, Meta(description="Passed through to the output.")] = (
        None
    )


InputEvent.__name__ = "Event"  # This is its name in the published schema.


def input_schema() -> dict[str, Any]:
    """The schema of a record in the native format, which is an event or an array of them."""
    return {"$schema": DIALECT} | msgspec.json.schema(InputEvent | list[InputEvent])


def output_schema() -> dict[str, Any]:
    return {"$schema": DIALECT} | msgspec.json.schema(Alert)
