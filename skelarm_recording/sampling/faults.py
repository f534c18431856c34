"""Flagging the messages that are malformed, or whose joints are misnamed or miscounted."""

from __future__ import annotations

import itertools

import numpy as np

from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.sampling.channels import Rejection
from skelarm_recording.sampling.joint_columns import miscounted_rows, misnamed_rows
from skelarm_recording.sampling.topic_groups import TopicGroup


def mark_faults(batches: list[Batch]) -> list[Rejection]:
    """Flag malformed messages and faulty joints, and return the malformed ones by topic."""
    groups = map(TopicGroup.of_batch, batches)
    return [rejection for group in groups for rejection in mark_group_faults(group)]


def mark_group_faults(group: TopicGroup) -> list[Rejection]:
    """Do as `mark_faults` does, for the topics of one type together."""
    batch = group.batch
    rejected: list[Rejection] = []
    if errors := batch.columns.errors:
        malformed = sorted(errors)
        batch.mark(MessageFlag.MALFORMED, malformed)
        for owner, of_topic in itertools.groupby(malformed, lambda row: group.owners[row]):
            rows = list(of_topic)
            rejected.append((group.topics[owner].name, len(rows), errors[rows[0]]))
    if is_standard(batch.topic, JOINT_STATE):
        for flag, faulty in (
            (MessageFlag.UNNAMED, misnamed_rows(batch.columns)),
            (MessageFlag.MISCOUNTED, miscounted_rows(batch.columns)),
        ):
            if len(faulty):
                batch.mark(flag, np.flatnonzero(~batch.has(MessageFlag.MALFORMED))[faulty])
    return rejected
