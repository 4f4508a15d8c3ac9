"""Events a second, against Kafka Streams and against the service's own best case."""

from benchmarks.service.peers import kafka_streams
from benchmarks.support.measure import ResultTable

UNIT = "events/s"


def measure(bench):
    table = ResultTable("run: one worker on a backlog of single JSON events")
    few, many, count = bench.sized(1000), bench.sized(20_000), bench.count

    z_score = kafka_streams.rate(bench, "z-score", few, 4 * count)
    quiet = bench.warm_rate(4 * count, few)
    table.add(f"{few:,} series, to Kafka Streams' z-score", quiet, z_score, UNIT, ">= 2")
    theirs = kafka_streams.rate(bench, "z-score", many, 3 * count)
    ours = bench.warm_rate(3 * count, many)
    table.add(f"{many:,} series, to the same", ours, theirs, UNIT, ">= 1.2")
    forests = kafka_streams.rate(bench, "forest", bench.sized(100), count // 20)
    table.add(f"{few:,} series, to Kafka Streams' Random Cut Forest", quiet, forests, UNIT)

    everything = bench.warm_rate(count, few, publish="all")
    table.add("Publishing all, to Kafka Streams' z-score", everything, z_score, UNIT, ">= 0.4")
    # A series soon gets used to spikes, so only a large fleet can keep up a storm for long.
    storm = bench.warm_rate(count, many, spikes=0.1)
    name = f"A storm on {many:,} series, with {bench.flagged:.0%} flagged, to quiet"
    table.add(name, storm, ours, UNIT, ">= 0.6")
    unkeyed = bench.warm_rate(4 * count, few, keyed=False, route_lateness=0.1)
    table.add("Unkeyed, to keyed", unkeyed, quiet, UNIT, ">= 0.7")
    packed = bench.warm_rate(2 * count, few, packed=100, route="never")
    table.add("100 events to a record, to one", packed, quiet, UNIT)

    rates = {}
    for series in (bench.sized(10_000), bench.sized(100_000)):
        with bench.site() as site:
            rates[series] = bench.rate(site, count // 2, series)
    small, large = rates
    table.add(f"{large:,} new series, to {small:,}", rates[large], rates[small], UNIT, ">= 0.8")
