"""Settings for keeping Alertmanager in step with the incidents."""

import re
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from streamer.config.fields import check_urls, setting
from streamer.config.zone import ZoneSettings
from streamer.errors import StreamerError

Seconds = Annotated[float, Meta(ge=0, le=1e9)]
PLACEHOLDER = re.compile(r"\{([\w.]+)\}")
# Alertmanager refuses a whole request for one malformed link, so the link is checked at the start.
_LINK_PART = rf"[\w./~?&=#:+,;@!$'()*-]|%[\da-fA-F]{{2}}|{PLACEHOLDER.pattern}"
GRAPH_URL = re.compile(rf"https?://[\w.-]+(:\d+)?([/?]({_LINK_PART})*)?", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class ForwardSettings(ZoneSettings):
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
    forward_graph_url: str = setting(
        "", "A link for each alert. It may hold {key}, {metric}, {from} and labels such as {host}."
    )
    forward_export_summaries: bool = setting(
        False, "Put each open outage's summary, which names series, in the forwarder's metrics."
    )
    forward_hold: Seconds = setting(
        3600.0, "Seconds for which a rebaselined incident keeps firing, as the outage may go on."
    )
    forward_max_delay: Seconds = setting(
        7200.0,
        "An alert is history if it is this many seconds, and two intervals, after its event.",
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
        ZoneSettings.__post_init__(self)
        if self.forward_graph_url and not GRAPH_URL.fullmatch(self.forward_graph_url):
            raise StreamerError(
                "Wrong setting forward_graph_url. Write a link such as "
                "https://host/path?series={key}, with spaces, quotes and other braces "
                "percent-encoded."
            )
