"""Settings that say how to write an alert."""

from dataclasses import dataclass
from typing import Literal

from streamer.config.fields import setting


@dataclass(frozen=True, kw_only=True)
class OutputSettings:
    output_format: Literal["json", "msgpack"] = setting(
        "json", "The encoding of the alerts topic: json or msgpack."
    )
