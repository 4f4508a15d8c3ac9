"""Settings that settle what a file leaves open."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from streamer.config.fields import setting
from streamer.errors import StreamerError


@dataclass(frozen=True, kw_only=True)
class FileSettings:
    delimiter: Annotated[str, Meta(pattern=r"^(tab|[\t !#-~])$")] | None = setting(
        None, "The character between a table's cells, or tab. Default: from the file."
    )
    decimal: Literal["point", "comma"] | None = setting(
        None, "The decimal mark in a table: point or comma. Default: from the file."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = setting(
        None, "How a table means 01/02/03: dmy, mdy or ymd. Default: from the file."
    )
    time_format: str | None = setting(
        None,
        "How a table spells its times: a strptime pattern such as '%d.%m.%Y %Hh%M', excel (days "
        "since 1900), or epoch. Default: any usual spelling.",
    )
    order: Literal["auto", "as-is", "reversed"] = setting(
        "auto",
        "The order in which rows are scored: as-is, reversed, or auto, which reverses a "
        "file that runs from newest to oldest.",
    )
    encoding: str = setting(
        "utf-8-sig",
        "The encoding of text files, such as cp1252 or utf-16. utf-8-sig is UTF-8, with or "
        "without a byte-order mark.",
    )

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise StreamerError(
                f"Unknown encoding {self.encoding!r}. Try cp1252 or utf-16."
            ) from None
