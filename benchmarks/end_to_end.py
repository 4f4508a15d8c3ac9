"""All of NAB through a real broker: the service must give the backtest's alerts and counts.

A check of correctness, not of speed. It needs Java, Maven, kcat and Prometheus.
"""

import argparse
import csv
import heapq
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from operator import itemgetter
from pathlib import Path

from streamer.bus.client import connection
from streamer.config.kafka import KafkaSettings
from tests.broker import Broker, free_port
from tests.programs import eventually
from tests.servers import STREAMER, prometheus, running

PARTITIONS = 4


def nab_events(data: Path, rows: int | None) -> list[dict]:
    """Merged by time, with each series in the order of its file."""
    series = [
        [
            {"key": path.stem, "timestamp": row["timestamp"], "value": float(row["value"])}
            for row in list(csv.DictReader(path.read_text().splitlines()))[:rows]
        ]
        for path in sorted(data.glob("nab/data/*/*.csv"))
    ]
    if not series:
        sys.exit(f"There is no {data}/nab/data/*/*.csv. Give the folder that holds nab/.")
    return list(heapq.merge(*series, key=itemgetter("timestamp")))


def kcat(broker: Broker, topic: str, *options: object, lines: bytes | None = None) -> bytes:
    mode = ["-P"] if lines else ["-Cqe", "-X", "isolation.level=read_committed"]
    command = ["kcat", *mode, "-b", broker.bootstrap, "-t", topic, *map(str, options)]
    return subprocess.run(command, input=lines, stdout=subprocess.PIPE, check=True).stdout


def by_series(lines: bytes) -> list[dict]:
    return sorted(map(json.loads, lines.splitlines()), key=itemgetter("key"))


def score(events: bytes, folder: Path, *flags: str) -> bytes:
    (folder / "events.jsonl").write_bytes(events)
    return subprocess.check_output([*STREAMER, "score", folder / "events.jsonl", *flags])


def serve(broker: Broker, folder: Path, records: int, flags: list[str]) -> dict[str, float]:
    """Run the service to the end of its input, and return what Prometheus has of it."""
    port = free_port()
    flags = [*flags, f"--bootstrap-servers={broker.bootstrap}", f"--metrics-port={port}"]
    with (
        running(*STREAMER, "run", *flags, log=folder / "run.log") as service,
        prometheus(folder, port) as query,
    ):

        def total(name: str) -> float:
            assert service.poll() is None, (folder / "run.log").read_text()
            return sum(value for _, value in query(f"streamer_{name}"))

        eventually(lambda: total("events_total") + total("rejects_total") >= records, 1800)
        done = time.time()
        eventually(lambda: query(f"timestamp(up) > {done + 2}"))  # gauges follow within a second
        names = ("events_total", "flags_total", "incidents_total", "alerts_total", "series")
        counts = {name: total(name) for name in names}
        service.terminate()
        service.wait()
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER", help="It holds nab/data/.")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--quick", action="store_true", help="Only 500 rows of each series.")
    arguments = parser.parse_args()
    events = nab_events(arguments.data, 500 if arguments.quick else None)
    model = f"--model={arguments.model}"

    with tempfile.TemporaryDirectory() as name, Broker(folder := Path(name)) as broker:
        with connection.admin(KafkaSettings(bootstrap_servers=broker.bootstrap)) as admin:
            admin.create_topics({"events": {"num_partitions": PARTITIONS}}, wait_for_metadata=True)
        keyed = "".join(f"{event['key']}\t{json.dumps(event)}\n" for event in events)
        kcat(broker, "events", "-K\t", "-Xenable.idempotence=true", lines=keyed.encode())
        counts = serve(broker, folder, len(events), [model])
        served = by_series(kcat(broker, "alerts"))
        whole = by_series(score("\n".join(map(json.dumps, events)).encode(), folder, model))
        # Each partition spends its own share of the budget of false pages, which sets `severity`.
        share = f"--false-pages-per-day={1 / PARTITIONS}"
        parts = [kcat(broker, "events", "-p", number) for number in range(PARTITIONS)]
        parted = by_series(b"".join(score(part, folder, model, share) for part in parts))

    def equal(expected: list[dict], **masked: None) -> int:
        pairs = zip(served, expected, strict=False)
        return sum(ours | masked == theirs | masked for ours, theirs in pairs)

    sums = Counter(name for alert in served for name in ("flagged", "opens") if alert[name])
    rows = [
        ("alerts equal to score's of each partition", equal(parted), max(len(parted), len(served))),
        (
            "alerts equal to score's of one file, severity aside",
            equal(whole, severity=None),
            max(len(whole), len(served)),
        ),
        ("events in Prometheus", counts["events_total"], len(events)),
        ("series in Prometheus", counts["series"], len({event["key"] for event in events})),
        ("flags in Prometheus", counts["flags_total"], sums["flagged"]),
        ("incidents in Prometheus", counts["incidents_total"], sums["opens"]),
        ("alerts in Prometheus", counts["alerts_total"], len(served)),
    ]
    print(f"\n### NAB through {PARTITIONS} partitions\n\n| measure | found | expected | |")
    print("|---|--:|--:|---|")
    for measure, found, expected in rows:
        verdict = "met" if found == expected > 0 else "MISSED"
        print(f"| {measure} | {found:,.0f} | {expected:,} | {verdict} |")
    print(f"\nAgainst one file, {len(served) - equal(whole):,} alerts differ in any field.")
    differing = [pair for pair in zip(served, parted, strict=False) if pair[0] != pair[1]]
    for ours, theirs in differing[:10]:
        fields = {name: (ours[name], theirs[name]) for name in ours if ours[name] != theirs[name]}
        print(f"{ours['key']} at {ours['timestamp']}, service and score: {fields}")
    sys.exit(not all(found == expected > 0 for _, found, expected in rows))


if __name__ == "__main__":
    main()
