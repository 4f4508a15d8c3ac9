"""Settings that say how the service commits, stores, routes, writes alerts and is monitored."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from streamer.config.fields import setting
from streamer.config.kafka import NAME, KafkaSettings
from streamer.errors import StreamerError

WORKING_MEGABYTES = 700  # of `max_memory`, for the program itself and for the work of one round


@dataclass(frozen=True, kw_only=True)
class ServiceSettings(KafkaSettings):
    workers: Annotated[int, Meta(ge=1, le=256)] = setting(
        1, "Worker processes on this machine. Each can keep one core and one partition busy."
    )
    max_memory: Annotated[int, Meta(ge=WORKING_MEGABYTES + 50)] = setting(
        4000, "Megabytes that one worker may use, however many partitions it owns."
    )
    dead_letter_topic: str | None = setting(
        None, "The topic for records that cannot be scored. Default: <group>.dead-letters."
    )
    learn_history: bool = setting(
        False, "On a group's first start, learn from what the topic holds without publishing it."
    )
    route: Literal["auto", "always", "never"] = setting(
        "auto",
        "Whether to gather each series in one partition through an internal topic: auto (unless "
        "each record's key is its series' key), always, or never (no series spans partitions).",
    )
    route_lateness: Annotated[float, Meta(ge=0, le=600)] = setting(
        1.0, "Seconds for which a routed event waits for earlier ones from other partitions."
    )
    route_buffer: Annotated[int, Meta(ge=100, le=10_000_000)] = setting(
        20_000,
        "Events held per input partition to merge them by time. A full buffer stops waiting.",
    )
    commit_interval: Annotated[float, Meta(ge=0.001, le=10)] = setting(
        0.1, "Seconds between commits, which make alerts visible. Five times that in a backlog."
    )
    checkpoint_interval: Annotated[float, Meta(gt=0, le=86400)] = setting(
        600.0, "The most seconds between checkpoints. Fewer mean shorter replays and more writing."
    )
    session_timeout: Annotated[float, Meta(ge=0.5, le=240)] = setting(
        6.0, "Seconds after which the group takes over from a worker that has fallen silent."
    )
    transaction_timeout: Annotated[float, Meta(ge=1, le=3600)] = setting(
        120.0, "Seconds within which a transaction must commit."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dead_letter_topic is not None and not NAME.fullmatch(self.dead_letter_topic):
            raise StreamerError(
                f"Wrong setting dead_letter_topic = {self.dead_letter_topic!r}. "
                "Use up to 230 letters, digits, dots, hyphens and underscores."
            )
        topics = [self.input_topic, self.alerts_topic, self.dead_letters]
        topics += [self.state_topic, self.routed_topic]
        if twice := [topic for topic in topics if topics.count(topic) > 1]:
            raise StreamerError(f"The topic {twice[0]!r} would have two jobs. Give each its own.")

    @property
    def state_topic(self) -> str:
        return f"{self.group}.state"

    @property
    def routed_topic(self) -> str:
        return f"{self.group}.routed"

    @property
    def dead_letters(self) -> str:
        return self.dead_letter_topic or f"{self.group}.dead-letters"


@dataclass(frozen=True, kw_only=True)
class OutputSettings:
    output_format: Literal["json", "msgpack"] = setting(
        "json", "The encoding of the alerts topic: json or msgpack."
    )


@dataclass(frozen=True, kw_only=True)
class MonitoringSettings:
    metrics_host: str = setting(
        "127.0.0.1", "The address that serves /metrics, /healthz and /readyz. 0.0.0.0 means all."
    )
    metrics_port: Annotated[int, Meta(ge=0, le=65535)] = setting(
        9464, "Their port. 0 picks a free one, and logs it."
    )
    stuck_after: Annotated[float, Meta(gt=0, le=86400)] = setting(
        300.0, "Seconds for which a worker may make no progress before /healthz fails."
    )
