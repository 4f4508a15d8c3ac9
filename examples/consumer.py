"""Prints each incident as it opens and ends: python examples/consumer.py HOST:PORT TOPIC GROUP"""

import json
import sys

from kafka import KafkaConsumer

servers, topic, group = sys.argv[1:]
consumer = KafkaConsumer(
    topic,
    bootstrap_servers=servers,
    group_id=group,
    isolation_level="read_committed",  # or a crashed worker's aborted alerts show up too
    auto_offset_reset="earliest",
)
for record in consumer:
    alert = json.loads(record.value)
    # After its own crash a consumer may see a record again. The alert's `id` is then the same.
    if alert["kind"] == "resolved":
        print(alert["timestamp"], alert["key"], alert["reason"], flush=True)
    elif alert["kind"] == "silence":
        print(alert["timestamp"], alert["key"], "went silent", flush=True)
    elif alert["opens"]:
        print(alert["timestamp"], alert["key"], f"is {alert['value']:g}", flush=True)
