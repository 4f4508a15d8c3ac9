"""One broker, and `streamer run` timed on a backlog in it."""

import contextlib

from benchmarks.service import load
from benchmarks.service.load import PARTITIONS, WINDOW, backlog_seconds, service
from tests.bus.site import Site, total
from tests.programs import eventually


class ServiceBench:
    def __init__(self, bootstrap, folder, scale):
        self.bootstrap, self.folder, self.scale = bootstrap, folder, scale
        self.series, self.count = self.sized(10_000), self.sized(1_000_000)

    def sized(self, count):
        return max(PARTITIONS, int(count * self.scale))

    @contextlib.contextmanager
    def site(self, model=None, series=0):
        """With full windows in its checkpoint, if a model is given."""
        with contextlib.closing(Site(self.bootstrap, self.folder)) as site:
            if model:
                load.store(site, [load.warmed(model, series, WINDOW, n) for n in range(PARTITIONS)])
            yield site

    def rate(
        self, site, count, series, *, skewed=False, spikes=0, keyed=True, packed=1, **settings
    ):
        """Events a second."""
        keys = load.series_of(count, series, skewed)
        payloads = load.events(keys, series, series * WINDOW, spikes)
        with service(site, **settings) as process:
            seconds = backlog_seconds(
                process,
                lambda: load.send(site, keys, payloads, keyed, packed),
                lambda: site.drain(900),
            )
            eventually(lambda: total(process, "events_total") == count)
            self.flagged = total(process, "flags_total") / count
            self.state_bytes = total(process, "state_bytes_total")
        self.input_bytes = sum(map(len, payloads))
        return count / seconds

    def warm_rate(self, count, series, model="auto", **options):
        with self.site(model, series) as site:
            return self.rate(site, count, series, model=model, **options)
