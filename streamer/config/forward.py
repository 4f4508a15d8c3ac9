"""Settings for keeping Alertmanager in step with the incidents."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from streamer.config.fields import check_urls, setting

Seconds = Annotated[float, Meta(ge=0, le=1e9)]


@dataclass(frozen=True, kw_only=True)
class ForwardSettings:
    alertmanager_url: tuple[str, ...] = setting(
        ("http://localhost:9093",), "Every Alertmanager of the cluster, comma-separated."
    )
    alertmanager_authorization: str | None = setting(
        None, "The Authorization header, such as 'Bearer TOKEN'.", secret=True
    )
    alertmanager_authorization_file: str | None = setting(
        None, "A file that holds alertmanager_authorization."
    )
    forward_notices: bool = setting(False, "Forward notices as well as pages.")
    forward_hold: Seconds = setting(
        3600.0, "Seconds for which a rebaselined incident keeps firing, as the outage may go on."
    )
    forward_max_delay: Seconds = setting(
        7200.0, "An alert published more than this many seconds after its event is history."
    )
    forward_max_age: Seconds = setting(
        604800.0, "Seconds after its last alert at which an incident that never resolves is ended."
    )
    forward_interval: Annotated[float, Meta(ge=0.1, le=3600)] = setting(
        30.0, "Seconds between repeats of all that is firing. An alert lapses after ten of them."
    )
    forward_metrics_port: Annotated[int, Meta(ge=0, le=65535)] = setting(
        9465, "The forwarder's own port for /metrics, /healthz and /readyz."
    )

    def __post_init__(self) -> None:
        urls = self.alertmanager_url or ("",)
        check_urls("alertmanager_url", urls, "STREAMER_ALERTMANAGER_AUTHORIZATION")
