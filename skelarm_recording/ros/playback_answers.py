"""Lockstep playback inside the caller's process, for the replay fixture."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

from rclpy.node import Node
from rclpy.serialization import deserialize_message

from skelarm_recording.messages.topics import Message, Topic
from skelarm_recording.messages.values import Values, to_values
from skelarm_recording.model.recording import Recording
from skelarm_recording.replay.settings import PlaybackSettings
from skelarm_recording.ros.message_types import definition_of, message_class
from skelarm_recording.ros.playback_run import PlaybackRun
from skelarm_recording.ros.runtime import ros_context


def collect_answers(
    recording: Recording,
    settings: PlaybackSettings,
    outputs: Sequence[str],
    check: Callable[[], object],
) -> tuple[dict[str, Topic], list[tuple[str, Values, Message]]]:
    """Play to the end, and return the output topics and each answer with what caused it.

    `check` is called throughout, and may end the run by raising.
    """
    with contextlib.ExitStack() as stack:
        node = Node('playback', context=stack.enter_context(ros_context()))
        stack.callback(node.destroy_node)
        run = PlaybackRun(node, recording, settings, check, outputs)
        run.run()
    assert run.peer is not None and run.answers is not None
    topics = {
        name: Topic(name, kind, definition_of(kind)) for name, kind in run.peer.types.items()
    }

    def decode(topic: Topic, payload: bytes) -> Values:
        return to_values(deserialize_message(payload, message_class(topic.type)), topic.schema)

    return topics, [(name, decode(topics[name], data), cause) for name, data, cause in run.answers]
