"""The service's own stages, with a list of messages in place of a poll."""

from collections import Counter
from collections.abc import Callable, Sequence

from streamer.config.service import OutputSettings
from streamer.config.settings import DecoderSettings
from streamer.demo.stream import ShopRecord
from streamer.detector import Detector, Outcome
from streamer.events import Alert, Batch
from streamer.formats.decoder import Decoder
from streamer.formats.encoder import encoder, read_alert
from streamer.metrics import Metrics


class Pipeline:
    def __init__(self, detector: Detector, feed: Callable[[Batch], Outcome]) -> None:
        """`feed` is `detector.feed`, or the `feed` of a report that wraps the detector."""
        self._decoder, self._encode = Decoder(DecoderSettings()), encoder(OutputSettings())
        self._detector, self._feed = detector, feed
        self.metrics = Metrics()
        self.rejected: Counter[str] = Counter()

    def poll(self, messages: Sequence[ShopRecord]) -> list[Alert]:
        keys, payloads = zip(*messages, strict=True)
        self.metrics.records.inc(len(messages))
        with self.metrics.batch_seconds.time():
            decoded = self._decoder.decode(payloads, keys, [-1] * len(keys))
            outcome = self._feed(decoded.batch)
        self.metrics.unscored(decoded.rejects, decoded.skipped)
        self.rejected.update(reject.reason for reject in decoded.rejects + outcome.rejects)
        return self.publish(outcome)

    def publish(self, outcome: Outcome) -> list[Alert]:
        """The alerts, as a consumer would read them."""
        self.metrics.tally(outcome)()
        self.metrics.survey(0, self._detector)
        self.metrics.beat()
        return [read_alert(self._encode(alert)) for alert in outcome.alerts]
