"""Every setting, for the commands that need them all."""

from dataclasses import dataclass

from streamer.config.detector import DetectorSettings
from streamer.config.files import FileSettings
from streamer.config.forward import ForwardSettings
from streamer.config.input import InputSettings
from streamer.config.monitoring import MonitoringSettings
from streamer.config.output import OutputSettings
from streamer.config.service import ServiceSettings


@dataclass(frozen=True, kw_only=True)
class Settings(
    DetectorSettings,
    InputSettings,
    FileSettings,
    OutputSettings,
    ServiceSettings,
    MonitoringSettings,
    ForwardSettings,
):
    def __post_init__(self) -> None:
        # Inheritance alone would run only the first group's checks.
        for group in Settings.__bases__:
            if check := getattr(group, "__post_init__", None):
                check(self)
