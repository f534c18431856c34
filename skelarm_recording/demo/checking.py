"""Whether a recording of the demo robot holds what the robot sent."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from skelarm_recording.demo.robot import TOPICS, simulate
from skelarm_recording.messages.values import NS_PER_S, Values, header_stamp_ns
from skelarm_recording.recording.recording import Recording


def first_difference(expected: Sequence[Values], found: Sequence[Values]) -> str:
    """Say where two lists of messages first differ; empty if they are equal."""
    if len(expected) != len(found):
        return f'{len(found)} messages in place of {len(expected)}'
    for index, (left, right) in enumerate(zip(expected, found, strict=True)):
        if field := _differing_field(left, right):
            return f'{field} of message {index}'
    return ''


def _differing_field(left: Values, right: Values) -> str:
    for name, value in left.items():
        if isinstance(value, dict):
            if inner := _differing_field(value, right[name]):
                return f'{name}.{inner}'
        elif not np.array_equal(value, right[name]):
            return name
    return ''


def recorded_difference(archive: Recording, state_log: Recording) -> str:
    """Run the simulation again, and say where the files depart from it; empty if nowhere."""
    if missing := [name for name in TOPICS if name not in archive.topics]:
        return f'there is no message on {", ".join(missing)}'
    span_ns = archive.log.span_ns() or (0, 0)
    # The recorder's clock trails the robot's, so a stamp can be later than its receive time.
    sent = {
        (topic, time_ns if 'header' in values else 0): values
        for topic, time_ns, values in simulate(span_ns[1] / NS_PER_S + 5)
    }
    for topic in TOPICS:
        found = [message.values for message in archive.messages(topic)]
        keys = [(topic, header_stamp_ns(values) if 'header' in values else 0) for values in found]
        if problem := first_difference([sent[key] for key in keys if key in sent], found):
            return f'on {topic}, {problem}'
    if 'q' not in state_log.channel_names:
        return 'the state log has no joints'
    times = state_log.times - state_log.channel('q_age')[:, 0]
    for frame, (time, q) in enumerate(zip(times, state_log.channel('q'), strict=True)):
        if np.isfinite(time):
            stamp_ns = round(state_log.metadata.start_ns + time * NS_PER_S)
            joint_state = sent.get(('/joint_states', stamp_ns), {})
            if not np.array_equal(joint_state.get('position', ()), q):
                return f'q in frame {frame} of the state log'
    return '' if np.isfinite(times).any() else 'the state log has no joints'
