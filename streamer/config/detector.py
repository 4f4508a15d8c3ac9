"""Settings that decide what becomes of each series, and of the fleet."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

from streamer.config.fields import build, fields, refuse_unknown, setting
from streamer.config.model import ModelSettings, NonNegative, Positive
from streamer.errors import StreamerError

DERIVED = ("hour", "weekday")
MAX_LATE_BUCKETS = 6
MOST_SERIES = 10**8


@dataclass(frozen=True, kw_only=True)
class SeriesSettings(ModelSettings):
    """The settings that a rule can give to the series that it matches."""

    counter: bool | None = setting(
        None,
        "Whether values are cumulative, so that their rate is scored. Default: as the format "
        "says, else by the series' name and behaviour.",
    )
    bucket: Annotated[float, Meta(ge=0, le=1e9)] = setting(
        0.0, "Count each key's events in buckets of this many seconds, and score the counts."
    )
    bucket_lateness: NonNegative | None = setting(
        None,
        "Seconds that a bucket waits for late events, six buckets at most. Default: 10, or one "
        "bucket if that is less.",
    )
    silence: NonNegative | None = setting(
        None,
        "Report a series that misses this many of its own intervals. 0 turns it off. Default: 5, "
        "or one missed run for a punctual series that comes every 15 minutes or less often.",
    )
    min_silence: NonNegative = setting(20.0, "Seconds of silence below which none is reported.")
    retire_after: Positive = setting(
        604_800.0,
        "Seconds without an event, and 30 of its own intervals, after which a series is dropped.",
    )

    def __post_init__(self) -> None:
        ModelSettings.__post_init__(self)
        if self.silence and self.silence < 2:
            raise StreamerError("A silence is 2 intervals or more. Use 0 to turn it off.")
        if not self.bucket:
            return
        if self.bucket < 0.001:
            raise StreamerError("A bucket lasts 0.001 seconds or more. Use 0 to count nothing.")
        if self.counter:
            raise StreamerError("A series is either a counter or counted. Drop counter or bucket.")
        if self.bucket_wait > MAX_LATE_BUCKETS * self.bucket:
            raise StreamerError("bucket_lateness is six buckets at most. Use longer buckets.")
        if self.transform == "log":
            raise StreamerError("An empty bucket has no logarithm. Use the sqrt transform.")
        if self.required_features:
            raise StreamerError("A bucket has no features but hour and weekday. Drop the others.")

    @property
    def bucket_wait(self) -> float:
        return min(10.0, self.bucket) if self.bucket_lateness is None else self.bucket_lateness

    @property
    def required_features(self) -> tuple[str, ...]:
        """The named features that cannot be derived from the time."""
        return tuple(sorted(set(self.features).difference(DERIVED)))


@dataclass(frozen=True)
class Rule:
    patterns: tuple[str, ...]
    settings: SeriesSettings | None  # It is None if the series are ignored.


@dataclass(frozen=True, kw_only=True)
class DetectorSettings(SeriesSettings):
    publish: Literal["flagged", "incidents", "all"] = setting(
        "flagged",
        "One of flagged (with resolutions), incidents (openings and resolutions), all.",
    )
    rules: Annotated[tuple[dict[str, Any], ...], Meta(max_length=1000)] = setting(
        (),
        "Tables with a key pattern in `match`, and either settings of their own or "
        "`ignore = true`. The first that matches a series applies.",
    )
    max_series: Annotated[int, Meta(ge=1, le=MOST_SERIES)] = setting(
        100_000, "Series kept per partition. Idle ones make room for new ones."
    )
    false_pages_per_day: Positive = setting(
        1.0, "The false pages that you can bear in a day, from all series together."
    )
    watch: tuple[str, ...] = setting(
        (), "Key patterns of the series whose latest values are exported as gauges."
    )
    max_watched: Annotated[int, Meta(ge=0, le=10_000)] = setting(
        100, "Series watched per partition, at most."
    )

    def __post_init__(self) -> None:
        SeriesSettings.__post_init__(self)
        self.resolved_rules()

    @property
    def counting(self) -> bool:
        """Whether any series is counted, so that an event may lack a value."""
        return bool(self.bucket or any(rule.get("bucket") for rule in self.rules))

    def resolved_rules(self) -> list[Rule]:
        """The rules with the settings that they inherit, and then a rule for every other key."""
        inherited = {name: getattr(self, name) for name in fields(SeriesSettings)}
        rules = []
        for number, given in enumerate(self.rules, 1):
            try:
                rules.append(_resolve(given, inherited))
            except StreamerError as error:
                raise StreamerError(f"Rule {number}: {error}") from None
        return [*rules, Rule(("*",), SeriesSettings(**inherited))]


def _resolve(given: Mapping[str, Any], inherited: dict[str, Any]) -> Rule:
    own = {name.replace("-", "_"): value for name, value in given.items()}
    if shared := own.keys() & fields(DetectorSettings).keys() - inherited.keys():
        raise StreamerError(f"{min(shared)} is shared by all series. Set it above the rules.")
    refuse_unknown(own, ["match", "ignore", *inherited])
    match, ignore = own.pop("match", None), own.pop("ignore", False)
    patterns = tuple(match) if isinstance(match, list | tuple) else (match,)
    if not patterns or not all(isinstance(pattern, str) and pattern for pattern in patterns):
        raise StreamerError('It needs a key pattern or a list of them, as in match = "cpu*".')
    if not isinstance(ignore, bool) or (ignore and own):
        raise StreamerError("Give either ignore = true or settings.")
    return Rule(patterns, None if ignore else build(SeriesSettings, inherited | own))
