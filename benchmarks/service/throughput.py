"""Events a second, against Kafka Streams and against the service's own best case."""

from benchmarks.service.peers import kafka_streams
from benchmarks.support.measure import ResultTable

UNIT = "events/s"


def measure(bench):
    table = ResultTable("run: one worker on a backlog of single JSON events")
    few, many, count = bench.sized(1000), bench.sized(20_000), bench.count

    z_score = kafka_streams.rate(bench, "z-score", few, 3 * count)
    quiet = bench.warm_rate(3 * count, few)
    table.add(f"{few:,} series, to Kafka Streams' z-score", quiet, z_score, UNIT, ">= 2")
    theirs = kafka_streams.rate(bench, "z-score", many, 3 * count // 2)
    ours = bench.warm_rate(3 * count // 2, many)
    table.add(f"{many:,} series, to the same", ours, theirs, UNIT, ">= 1.2")
    forests = kafka_streams.rate(bench, "forest", bench.sized(100), count // 30)
    table.add(f"{few:,} series, to Kafka Streams' Random Cut Forest", quiet, forests, UNIT)

    everything = bench.warm_rate(count, few, publish="all")
    table.add("Publishing all, to Kafka Streams' z-score", everything, z_score, UNIT, ">= 0.4")
    # A series soon gets used to spikes, so only a large fleet can keep up a storm for long.
    calm, storm = (bench.warm_rate(count, many, backlogs=1, spikes=share) for share in (0, 0.1))
    name = f"A storm on {many:,} series, with {bench.flagged:.0%} flagged, to quiet"
    table.add(name, storm, calm, UNIT, ">= 0.6")
    unkeyed = bench.warm_rate(2 * count, few, keyed=False, route_lateness=0.1)
    table.add("Unkeyed, to keyed", unkeyed, quiet, UNIT, ">= 0.7")
    packed = bench.warm_rate(3 * count, few, backlogs=1, packed=100, route="never")
    table.add("100 events to a record, to one", packed, quiet, UNIT)

    def from_empty(series, events):
        with bench.site() as site:
            return bench.rate(site, series * events, series)

    small, large = bench.sized(10_000), bench.sized(100_000)
    reference, name = (
        from_empty(small, 50),
        f"{large:,} new series, to {small:,} with 50 events each",
    )
    table.add(f"5 events each of {name}", from_empty(large, 5), reference, UNIT, ">= 0.8")
    # A series' model takes up its memory only after 16 points, which this row goes past.
    table.add(f"50 events each of {name}", from_empty(large, 50), reference, UNIT, ">= 0.833")
