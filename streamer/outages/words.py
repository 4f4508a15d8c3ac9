"""An alert, or a whole outage, in one plain sentence."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo

from streamer.events import EARLIEST, LATEST, Alert
from streamer.outages.grouping import Outage
from streamer.outages.incident import Incident, seconds
from streamer.wording import counted, listed, number

MOST_NAMED = 5  # A headline names this many metrics for each direction.
# How a value is introduced, and its unit, by the alert's `quantity`.
QUANTITIES = {
    None: ("", ""),
    "rate": ("a rate of ", "/s"),
    "increase": ("an increase of ", ""),
    "count": ("a count of ", ""),
}


def sentence(alert: Alert, zone: tzinfo = UTC) -> str:
    """What the alert says, without its key. Times of day are those of `zone`."""
    at = f"{local_time(seconds(alert), zone):%H:%M}"
    noun, unit = QUANTITIES[alert.quantity]
    if alert.kind == "silence":
        return f"went silent, as noticed at {at}"
    if alert.reason == "rebaselined":
        new, old = _apart(alert.new_level, alert.old_level)
        return f"the level is {new}{unit}, and was {old}{unit}"
    if alert.reason == "muted":
        return f"muted at {at}"
    if alert.kind == "resolved":
        return (
            "retired, and no longer followed" if alert.reason == "retired" else f"recovered at {at}"
        )
    if alert.expected is None:
        return f"{noun}{number(alert.value)}{unit} at {at}"
    seen, usual = _apart(alert.value if alert.observed is None else alert.observed, alert.expected)
    seen, usual = seen + unit, usual + unit
    match alert.view:
        case "volatility":
            stuck = f"{noun}{number(alert.value)}{unit}"
            return f"stuck on {stuck} at {at}, where it usually moves by about {usual}"
        case "level":
            return f"averaging {noun}{seen} at {at}, where about {usual} is usual"
        case "drift":
            way = "down" if alert.direction == "down" else "up"
            drift = f"drifted {way} to {noun}{seen} by {at}, from about {usual}"
            return drift + _limit(alert.reaches_limit, zone)
        case "valley":
            return f"{noun}{seen} at {at}, in a gap between its usual values"
        case "change":
            return f"{noun}{seen} at {at}, where about {usual} was expected from its recent values"
    when = " at this hour" if alert.view == "rhythm" else ""
    return f"{noun}{seen} at {at}, where about {usual} is usual{when}"


def headline(outage: Outage, zone: tzinfo = UTC) -> str:
    """What the members have in common, and how many they are."""
    members = outage.members
    if len(members) == 1:
        return f"{members[0].first.key}: {sentence(members[0].first, zone)}"
    return (
        f"{_symptoms(members)} {_extent(members)}, since {local_time(outage.opened, zone):%H:%M %Z}"
    )


def local_time(time: float, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(min(max(time, EARLIEST), LATEST), zone)


def _limit(timestamp: str | None, zone: tzinfo) -> str:
    try:
        when = datetime.fromisoformat(timestamp or "").timestamp()
    except ValueError:
        return ""
    return f", and will reach its limit by {local_time(when, zone):%Y-%m-%d %H:%M}"


def _apart(seen: float | None, usual: float | None) -> tuple[str, str]:
    """Both numbers, with enough digits to tell them apart."""
    for digits in range(3, 16):
        if number(seen, digits) != number(usual, digits):
            return number(seen, digits + 1), number(usual, digits)
    return number(seen), number(usual)


def _symptoms(members: Sequence[Incident]) -> str:
    """Such as "errors and latency up, and requests down". The commonest come first."""
    # A series is described by its first incident, as a later one may only be its return to normal.
    series = {member.first.key: member for member in reversed(members)}.values()
    counts = Counter(
        ("silent" if each.is_silence else each.first.direction or "unusual", each.traits.metric)
        for each in series
    )
    # A metric with a wildcard stands for several keys. If there is only one, name that.
    keys = {each.traits.metric: each.first.key for each in series if not each.traits.labels}
    ways: dict[str, list[str]] = defaultdict(list)
    for (way, metric), count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        ways[way].append(keys.get(metric, metric) if count == 1 else metric)
    phrases = [
        f"{counted(len(metrics), 'metric')} silent"
        if way == "silent" and len(metrics) > MOST_NAMED
        else f"{listed(metrics, MOST_NAMED)} {way}"
        for way, metrics in sorted(ways.items(), key=lambda item: -len(item[1]))
    ]
    return ", and ".join(phrases)


def _extent(members: Sequence[Incident]) -> str:
    """Such as "on 50 hosts of service cart"."""
    traits = [member.traits for member in members]
    hosts = {each.host for each in traits}
    services = {each.service for each in traits}
    if None in hosts:
        extent = f"in {counted(len({member.first.key for member in members}), 'series')}"
    else:
        name, value = min(filter(None, hosts))
        noun = next((word for word in ("pod", "instance", "node") if word in name), "host")
        extent = f"on {noun} {value}" if len(hosts) == 1 else f"on {counted(len(hosts), noun)}"
    if None not in services:
        names = sorted({value for _, value in filter(None, services)})
        return f"{extent} of {'service' if len(names) == 1 else 'services'} {listed(names)}"
    shared = set(traits[0].labels.items()).intersection(*(each.labels.items() for each in traits))
    labels = [f"{name} {value}" for name, value in sorted(shared - hosts)]
    return f"{extent} with {listed(labels)}" if labels else extent
