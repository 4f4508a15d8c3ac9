"""The forwarder's loop."""

import time
from threading import Event

from streamer.bus.commands.follow import Follower
from streamer.config.settings import ForwarderSettings
from streamer.forward.alertmanager import Alertmanager
from streamer.forward.firing import Incidents
from streamer.metrics import ForwardMetrics

PAUSE = 1.0  # least seconds between syncs, so that a storm of changes is sent together


def forward(settings: ForwarderSettings, metrics: ForwardMetrics, stop: Event) -> None:
    """Run until `stop`. Alerts are left firing then, so that a restart does not resolve them."""
    with Follower(settings, max(settings.forward_max_age, settings.forward_hold)) as follower:
        source = f"{settings.alerts_topic}@{follower.cluster}"
        incidents = Incidents(settings, source)
        targets = [Alertmanager(url, settings, source) for url in settings.alertmanager_url]
        synced = repeated = -float("inf")
        while not stop.is_set():
            metrics.beat()
            for alert, published in follower.poll():
                incidents.add(alert, published)
            clock = time.monotonic()
            repeat = clock - repeated >= settings.forward_interval
            behind = incidents.changed or not all(target.in_step for target in targets)
            # Until it has caught up, an incident that looks open may have been resolved.
            if follower.caught_up and (repeat or (behind and clock - synced >= PAUSE)):
                firing = incidents.firing(time.time())
                for target in targets:
                    target.sync(firing, repeat=repeat)
                synced, repeated = time.monotonic(), clock if repeat else repeated
                metrics.firing.set(len(firing))
                metrics.history.set(incidents.history())
                metrics.failures.inc(sum(not target.in_step for target in targets))
                metrics.ready = any(target.in_step for target in targets)
