import uuid

from streamer.bus.client import connection
from streamer.config.kafka import KafkaSettings


class FreshTopics:
    """A fresh input topic, alerts topic and group on the shared broker."""

    def __init__(self, bootstrap):
        name = f"ops-{uuid.uuid4().hex[:8]}"
        self.input, self.alerts, self.group = f"{name}-events", f"{name}-alerts", name
        self.settings = KafkaSettings(
            bootstrap_servers=bootstrap,
            input_topic=self.input,
            alerts_topic=self.alerts,
            group=self.group,
        )
        self.flags = [
            f"--bootstrap-servers={bootstrap}",
            f"--input-topic={self.input}",
            f"--alerts-topic={self.alerts}",
            f"--group={self.group}",
        ]

    def create(self, topic, partitions=2, **configs):
        with connection.admin(self.settings) as admin:
            options = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
            admin.create_topics({topic: options}, wait_for_metadata=True)

    def send(self, topic, records, **options):
        """Each record is a key and a value."""
        producer = connection.producer(self.settings)
        sent = [producer.send(topic, value, key, **options) for key, value in records]
        producer.close()
        assert all(future.succeeded() for future in sent)

    def abort(self, topic, value):
        """Leave a record in the log that no reader of committed records may see."""
        producer = connection.producer(self.settings, transactional_id=f"{self.group}-aborts")
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(topic, value).get()
        producer.abort_transaction()
        producer.close()
