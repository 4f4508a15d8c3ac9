"""Decodes Kafka records into a batch of events."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from streamer.config.settings import DecoderSettings
from streamer.events import Batch, Indices, Reject
from streamer.formats.presets import reader
from streamer.formats.records.poll import Poll
from streamer.formats.records.rejects import Losses
from streamer.formats.registry.schemas import Schemas

if TYPE_CHECKING:
    from streamer.formats.registry.client import Registry
    from streamer.formats.registry.framing import Unframer


class Decoded(NamedTuple):
    batch: Batch  # Its origins are the indices of the records.
    rejects: list[Reject]  # A record may have several rejects, and sound events too.
    skipped: Counter[str]  # by reason: points that are sound but that no model can use


class Decoder:
    """A record gives the same events whatever came before it, and whatever it is polled with."""

    def __init__(self, settings: DecoderSettings) -> None:
        self._settings, self._reader = settings, reader(settings)

    def decode(
        self,
        payloads: Sequence[bytes | None],
        record_keys: Sequence[bytes | None],
        record_times_ms: Sequence[int] | Indices,
        schemas: Schemas | None = None,
    ) -> Decoded:
        """A negative record time means that there is none, as in Kafka.

        Framed records are read by the given `schemas`, or else by those of the registry. If that
        cannot be asked, this raises StreamerError, and the call may be repeated.
        """
        losses = Losses()
        poll = self.unframe(Poll(payloads, record_keys, record_times_ms), losses, schemas)
        batch = self._reader.read(poll, losses)
        return Decoded(batch, sorted(losses.rejects), losses.skipped)

    def unframe(self, poll: Poll, losses: Losses, schemas: Schemas | None = None) -> Poll:
        """The same records, with plain msgpack or JSON in place of those that have a schema."""
        if not (schemas or self._settings.schema_registry_url):
            return poll
        find = self._registry.find if schemas is None else schemas.get
        return self._unframer.unframe(poll, find, losses)

    # These two import fastavro and the HTTP client, which most users would only wait for.
    @cached_property
    def _registry(self) -> "Registry":
        from streamer.formats.registry.client import Registry

        return Registry(self._settings)

    @cached_property
    def _unframer(self) -> "Unframer":
        from streamer.formats.registry.framing import Unframer

        return Unframer(self._settings)
