"""Groups of settings, combined for the parts of the program that need more than one."""

from dataclasses import dataclass

from streamer.config.detector import DetectorSettings
from streamer.config.files import FileSettings
from streamer.config.forward import ForwardSettings
from streamer.config.input import InputSettings, RegistrySettings
from streamer.config.kafka import KafkaSettings
from streamer.config.service import MonitoringSettings, OutputSettings, ServiceSettings


class _Combined:
    def __post_init__(self) -> None:
        """Run the checks of every group. Inheritance alone would run only those of the first."""
        for group in type(self).__mro__:
            if group is not _Combined and (check := vars(group).get("__post_init__")):
                check(self)


@dataclass(frozen=True, kw_only=True)
class DecoderSettings(_Combined, DetectorSettings, InputSettings, RegistrySettings):
    """For reading records. The detector's rules say which features and values an event needs."""


@dataclass(frozen=True, kw_only=True)
class ScoreSettings(DecoderSettings, FileSettings):
    """For `score` and `evaluate`, which read files."""


@dataclass(frozen=True, kw_only=True)
class RunSettings(DecoderSettings, OutputSettings, ServiceSettings, MonitoringSettings):
    """For `run`, which reads Kafka."""


@dataclass(frozen=True, kw_only=True)
class LearnSettings(ScoreSettings, RunSettings):
    """For `learn`, which reads files for a group."""


@dataclass(frozen=True, kw_only=True)
class ForwarderSettings(_Combined, ForwardSettings, KafkaSettings, MonitoringSettings):
    """For `forward`, which reads alerts from Kafka and sends them to Alertmanager."""


@dataclass(frozen=True, kw_only=True)
class Settings(LearnSettings, ForwarderSettings):
    """Every setting. It can stand in for any of the groups."""
