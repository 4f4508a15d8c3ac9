"""Reads records that are framed for a schema registry, as Confluent's serializers write them.

Such a record is a zero byte, a schema's id in four bytes, and a body in Avro or JSON. Start with
`framing.py`, which turns each one into plain msgpack or JSON, so that paths and presets work on it
as on any other record. `client.py` fetches the schemas. `avro.py` prepares one for fastavro, and
`logical.py` gives times and decimals their meaning.
"""
