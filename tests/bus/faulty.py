"""`streamer`, rigged to fail at a chosen step: `python -m tests.bus.faulty FOLDER DEFECT run ...`.

The process takes an order, such as "SIGKILL written", from the file in FOLDER that is named for
its id, and removes the file as it strikes. DEFECT breaks the guarantee on purpose, or is "none".
"""

import math
import os
import signal
import sys
from functools import partial
from pathlib import Path

from kafka import KafkaProducer

from streamer.bus.client.member import Member
from streamer.bus.client.reader import PartitionReader
from streamer.bus.client.transaction import Committer, Outgoing
from streamer.bus.state import entries
from streamer.bus.state.checkpointer import Checkpointer
from streamer.cli import main
from streamer.detector import snapshots
from streamer.detector.snapshots.contents import JOURNAL

PATIENCE = 20  # the steps for which a checkpoint waits for one of its rows to change


def rig(order, defect):
    alerts = False  # in this transaction: a fault in one without any would show little

    def strike(step, first=lambda: None):
        words = order.read_text().split() if order.exists() else []
        if words[1:] == [step]:
            first()
            order.unlink()
            os.kill(os.getpid(), signal.Signals[words[0]])

    write, finish = Committer._write, snapshots.Loader.finish
    add_offsets, commit = (
        KafkaProducer.send_offsets_to_transaction,
        KafkaProducer.commit_transaction,
    )

    def rigged_write(committer, records):
        nonlocal alerts
        if alerts := any(record.topic.endswith(".out") for record in records):
            strike("scored")
        for place, record in enumerate(records):
            if isinstance(record, Outgoing) and record.key == entries.MANIFEST:
                strike("checkpoint", partial(write, committer, records[:place]))  # its chunks
        write(committer, records)

    def rigged_add_offsets(producer, offsets, generation):
        if alerts:
            strike("written")
        add_offsets(producer, offsets, generation.group_id if defect == "no-fence" else generation)

    def rigged_commit(producer):
        if alerts:
            strike("offsets")
        commit(producer)
        if alerts:
            strike("committed")

    def rigged_finish(loader, *arguments):
        strike("restore")
        return finish(loader, *arguments)

    Committer._write = rigged_write
    KafkaProducer.send_offsets_to_transaction = rigged_add_offsets
    KafkaProducer.commit_transaction = rigged_commit
    snapshots.Loader.finish = rigged_finish
    spread_checkpoints(strike)
    if defect == "no-fence":  # The successor would abort a transaction that has reached the broker.
        Member.fence_departed = lambda member, cluster: None
    if defect == "no-checkpoints":
        Checkpointer.due = False
    if defect == "no-replay":
        PartitionReader.span = only_state(PartitionReader.span)


def spread_checkpoints(strike):
    """Make even a small checkpoint take several rounds, in which some of its rows change.

    The step "draft" is in the midst of that, once some models and changes are committed.
    """
    advance, set_aside = snapshots.Draft.advance, snapshots.Draft.set_aside

    def rigged_advance(draft, most_bytes):
        if most_bytes == math.inf:
            return advance(draft, most_bytes)
        if journalled := getattr(draft, "journalled", False):
            strike("draft")
        draft.steps = getattr(draft, "steps", 0) + 1
        waiting = 1 < draft.steps < PATIENCE and not journalled
        return advance(draft, 0 if waiting else draft._detector.memory() / 4)

    def rigged_set_aside(draft):
        chunks = set_aside(draft)
        if any(JOURNAL in name for name in chunks):
            draft.journalled = True
        return chunks

    snapshots.Draft.advance, snapshots.Draft.set_aside = rigged_advance, rigged_set_aside
    snapshots.writing.BLOCK_BYTES = 2048


def only_state(span):
    def rigged_span(reader, partition, *bounds):
        return span(reader, partition, *bounds) if partition.topic.endswith(".state") else ()

    return rigged_span


if __name__ == "__main__":
    folder, defect = sys.argv.pop(1), sys.argv.pop(1)
    rig(Path(folder, str(os.getpid())), defect)
    main()
