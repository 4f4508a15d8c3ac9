"""One broker, and `streamer run` timed on a backlog in it."""

import contextlib
from functools import partial

from benchmarks.service import load
from benchmarks.service.load import BACKLOGS, PARTITIONS, WINDOW, backlog_seconds, service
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

    def rate(self, site, count, series, *, spikes=0, keyed=True, packed=1, backlogs=1, **settings):
        """Events a second, in the fastest of some backlogs of `count` events each."""
        keys, seconds = load.series_of(count, series), []
        self.input_bytes = 0
        with service(site, **settings) as process:
            for number in range(backlogs):
                payloads = load.events(keys, series, series * WINDOW + number * count, spikes)
                fill = partial(load.send, site, keys, payloads, keyed, packed)
                seconds.append(backlog_seconds(process, fill, partial(site.drain, 900)))
                self.input_bytes += sum(map(len, payloads))
            eventually(lambda: total(process, "events_total") == count * backlogs)
            self.flagged = total(process, "flags_total") / count / backlogs
            self.state_bytes = total(process, "state_bytes_total")
        return count / min(seconds)

    def warm_rate(self, count, series, backlogs=BACKLOGS, **options):
        with self.site("auto", series) as site:
            return self.rate(site, count, series, backlogs=backlogs, **options)
