"""Times `StreamsDetector.java` on the input that the service gets, and in the same way."""

import os
from functools import partial
from pathlib import Path

from benchmarks.service import load
from tests.broker import VERSION, libraries
from tests.programs import eventually
from tests.servers import running

JARS = (
    f"org.apache.kafka:kafka-streams:{VERSION}",
    "software.amazon.randomcutforest:randomcutforest-core:4.4.0",
    "com.fasterxml.jackson.core:jackson-databind:2.21.7",
)
SOURCE = Path(__file__).with_name("StreamsDetector.java")
COMMIT_SECONDS = 0.5  # as the service commits on a backlog


def rate(bench, model, series, count):
    """Events a second on one core, after as many events again have warmed the JVM on all cores."""
    with bench.site() as site:
        site.create(site.alerts_topic, load.PARTITIONS)

        def send(first):
            keys = load.series_of(count, series)
            load.send(site, keys, load.events(keys, series, first))

        def drain():
            ends = site.offsets(site.input)
            eventually(lambda: site.committed().items() >= ends.items(), 900)

        words = site.bootstrap, site.group, site.input, site.alerts_topic, bench.folder, model
        command = "java", "-cp", f"{libraries('streams', JARS)}/*", SOURCE, *words
        send(0)
        with running(*command, round(COMMIT_SECONDS * 1000), log=site.log) as process:
            drain()
            for thread in Path(f"/proc/{process.pid}/task").iterdir():
                os.sched_setaffinity(int(thread.name), load.CORE)
            fills = (partial(send, (1 + number) * count) for number in range(load.BACKLOGS))
            seconds = min(load.backlog_seconds(process, fill, drain) for fill in fills)
    # When it has caught up it still waits for its next commit, which is not counted against it.
    return count / max(seconds - COMMIT_SECONDS / 2, seconds / 2)
