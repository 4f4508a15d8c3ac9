"""The forwarder's loop."""

import heapq
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import count

from streamer.bus.commands.follow import Follower, Published
from streamer.config.settings import ForwarderSettings
from streamer.forward.alertmanager import Alertmanager
from streamer.forward.firing import MEMORY, Forwarded
from streamer.metrics import ForwardMetrics
from streamer.wording import counted

log = logging.getLogger(__name__)
PAUSE = 1.0  # The least seconds between syncs, so that a storm of changes is sent together.
SETTLE = 2.0  # The seconds that an alert waits for those that other workers published before it.


class Forwarder:
    def __init__(self, settings: ForwarderSettings) -> None:
        """Connect to Kafka. Whatever is wrong with the settings is refused here."""
        past = max(settings.forward_max_age, settings.forward_hold) + MEMORY
        with ExitStack() as undo:
            self._settings, self._follower = settings, undo.enter_context(Follower(settings, past))
            self._source = source = f"{settings.alerts_topic}@{self._follower.cluster}"
            self._targets = [Alertmanager(u, settings, source) for u in settings.alertmanager_url]
            undo.pop_all()

    def run(self, metrics: ForwardMetrics, until: Callable[[], bool]) -> None:
        """Alerts are left firing at the end, so that a restart does not resolve them."""
        with self._follower:
            self._follow(metrics, until)

    def _follow(self, metrics: ForwardMetrics, until: Callable[[], bool]) -> None:
        settings, follower, targets = self._settings, self._follower, self._targets
        forwarded, waiting = Forwarded(settings, self._source), SettlingQueue()
        synced = repeated = warned = -math.inf
        start = math.inf  # Until all that was there at the start is in, an incident may have ended.
        while not until():
            metrics.beat()
            waiting.add(follower.poll(), time.time())
            if follower.caught_up and start == math.inf:
                start = waiting.last_due
            now, clock = time.time(), time.monotonic()
            for alert, published in waiting.release(now):
                forwarded.add(alert, published)
            repeat = clock - repeated >= settings.forward_interval
            if forwarded.held_back and clock - warned >= settings.forward_interval:
                _warn_of_history(forwarded, settings)
                warned = clock
            behind = forwarded.changed or not all(target.in_step for target in targets)
            if now >= start and (repeat or (behind and clock - synced >= PAUSE)):
                if repeat:
                    forwarded.forget(now)
                firing = forwarded.firing(now)
                for target in targets:
                    target.sync(firing, repeat=repeat)
                synced, repeated = time.monotonic(), clock if repeat else repeated
                alerts = ((dict(labels), each.annotations) for labels, each in firing.items())
                metrics.survey(alerts, with_summaries=settings.forward_export_summaries)
                metrics.history.set(forwarded.history(now))
                metrics.failures.inc(sum(not target.in_step for target in targets))
            metrics.ready = follower.connected and any(target.in_step for target in targets)


class SettlingQueue:
    """Holds each alert until `SETTLE` seconds after it was published.

    An outage is named after the member that was published first, but another worker may commit a
    later one sooner. Without the wait, the outage would go out under one name and then another.
    """

    def __init__(self) -> None:
        self.last_due = -math.inf
        self._heap: list[tuple[float, int, Published]] = []
        self._arrivals = count()

    def add(self, records: Iterable[Published], now: float) -> None:
        for record in records:
            due = min(record.time, now) + SETTLE  # A worker's fast clock must not delay its pages.
            heapq.heappush(self._heap, (due, next(self._arrivals), record))
            self.last_due = max(self.last_due, due)

    def release(self, now: float) -> Iterator[Published]:
        while self._heap and self._heap[0][0] <= now:
            yield heapq.heappop(self._heap)[2]


def _warn_of_history(forwarded: Forwarded, settings: ForwarderSettings) -> None:
    nearest = min(forwarded.held_back.values(), key=lambda incident: incident.delay)
    log.warning(
        "Held back %s as history, because forward_max_delay is %g s. The most recent, of %r, was "
        "published %.0f s late. If events always come this late, raise the setting.",
        counted(len(forwarded.held_back), "incident"),
        settings.forward_max_delay,
        nearest.first.key,
        nearest.delay,
    )
    forwarded.held_back.clear()
