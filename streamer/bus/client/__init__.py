"""kafka-python, made safe for exactly-once work.

`connection.py` opens clients, and is the place to start. On top of it, `cluster.py` asks about
topics and groups, `reader.py` reads partitions, `member.py` holds a place in the consumer group,
and `transaction.py` writes. `batches.py` and `records.py` parse what is fetched, and `assembly.py`
builds what is written. Whatever is not in kafka-python's public interface is touched only in
`internals.py`.
"""
