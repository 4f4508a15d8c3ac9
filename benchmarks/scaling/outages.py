"""A great many incidents at once, in `forward` and on a terminal."""

from benchmarks.scaling.harness import case
from streamer.config.forward import ForwardSettings
from streamer.forward.firing import Forwarded
from streamer.outages.timeline import Timeline
from tests.ops.alerts import opened

NOW = 1.7e9
# The labels and the severity of each incident, by its number.
STORMS = {
    "one outage": lambda n: ({"host": f"h{n // 10}", "service": "cart"}, "page"),
    "one crowd of notices": lambda n: ({"host": f"h{n // 10}", "service": "cart"}, "notice"),
    "labels of unknown meaning": lambda n: ({"box": f"h{n // 10}", "team": f"t{n % 7}"}, "page"),
    "a service for each host": lambda n: ({"host": f"h{n}", "service": f"s{n}"}, "page"),
}


def alerts_of(storm, count):
    return [
        opened(f"m{n % 10}{{{n}}}", NOW + n % 120, labels=labels, severity=severity)
        for n, (labels, severity) in enumerate(map(STORMS[storm], range(count)))
    ]


@case(10_000, repeats=1)
def forwarding(count, timed):
    for storm in STORMS:
        alerts, incidents = alerts_of(storm, count), Forwarded(ForwardSettings(), "alerts")
        with timed(f"Forwarding {{}} incidents: {storm}"):
            for n, alert in enumerate(alerts):
                incidents.add(alert, NOW + n / 1000)
            assert len(incidents.firing(NOW + 600)) == count


@case(3000)
def tailing(count, timed):
    alerts, timeline = alerts_of("one outage", count), Timeline()
    with timed("The terminal's rows for {} incidents"):
        for alert in alerts:
            timeline.add(alert)
        assert len(list(timeline.rows())) > count
