"""Decodes Kafka records into a batch of events."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from streamer.config.settings import DecoderSettings
from streamer.events import Batch, Reject
from streamer.formats.presets import reader
from streamer.formats.records.poll import Poll
from streamer.formats.records.rejects import Losses


class Decoded(NamedTuple):
    batch: Batch  # Its origins are the indices of the records.
    rejects: list[Reject]  # A record may have several rejects, and sound events too.
    skipped: Counter[str]  # by reason: points that are sound but that no model can use


class Decoder:
    """A record gives the same events whatever came before it, and whatever it is polled with."""

    def __init__(self, settings: DecoderSettings) -> None:
        self._reader = reader(settings)

    def decode(
        self,
        payloads: Sequence[bytes | None],
        record_keys: Sequence[bytes | None],
        record_times_ms: Sequence[int],
    ) -> Decoded:
        """A negative record time means that there is none, as in Kafka."""
        losses = Losses()
        batch = self._reader.read(Poll(payloads, record_keys, record_times_ms), losses)
        return Decoded(batch, sorted(losses.rejects), losses.skipped)
