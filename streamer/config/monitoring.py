"""Settings for the service's own metrics and health."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from streamer.config.fields import setting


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
