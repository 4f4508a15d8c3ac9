"""The time zone, which the models, the files and the sentences about alerts all go by."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from streamer.config.fields import setting
from streamer.errors import StreamerError


@dataclass(frozen=True, kw_only=True)
class ZoneSettings:
    timezone: str = setting(
        "UTC", "IANA zone for daily and weekly patterns, and for times written without a zone."
    )

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise StreamerError(
                f"Unknown timezone {self.timezone!r}. Use an IANA name, such as Europe/Paris."
            ) from None

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)
