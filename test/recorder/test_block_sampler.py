"""Frames made in blocks are those that the plain sampler makes."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.rig import TYPES, image, joints, noise, ns

from skelarm_recording import open_recording
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import default_values, make_header
from skelarm_recording.recorder import block_sampler, session, stretch
from skelarm_recording.recorder.importing import import_messages
from skelarm_recording.recorder.settings import RecorderSettings
from skelarm_recording.replay.joint_cdr import encode_joint_state
from skelarm_recording.sampling import joint_columns

NAMES = ('/joint_states', '/left/joint_states', '/numbers', '/image_raw')
TOPICS = [standard_topic(name, TYPES[name.rpartition('/')[2]]) for name in NAMES]
NUMBERS = default_values(TOPICS[2].schema)
JOINT_NAMES = (['a', 'b'], ['b', 'a'], ['a', 'a'], ['grip'], [], list('cdefghijk'))


def refuse(topic, payload):
    raise ValueError('it is not a joint message')


def messages(seed):
    """Yield steady joints, with all that can interrupt them."""
    dice, now_ns = random.Random(seed), ns(100)
    for _ in range(40):
        topic, names = dice.choice(NAMES[:2]), dice.choice(JOINT_NAMES)
        lengths = [dice.choice([len(names), len(names), 0, 1, 3]) for _ in range(3)]
        lag_ns = ns(dice.choice([0, 0, 0, 0.004, 0.4, -0.01, 50]))
        now_ns += ns(dice.choice([0] * 30 + [2, -5]))
        for _ in range(dice.choice([1, 2, 3, 4, 40, 200])):
            now_ns += dice.randrange(ns(0.004)) * (dice.random() > 0.05)
            odd = dice.randrange(60)
            if odd == 0:
                dice.shuffle(lengths)
            values = {**joints({}), 'name': names, 'header': make_header(now_ns - lag_ns, '')}
            for field, length in zip(joint_columns.FIELDS, lengths, strict=True):
                values[field] = np.array([dice.random() for _ in range(length)])
            if odd == 1:
                values['header'] = make_header(dice.choice([0, now_ns - ns(0.2)]), '')
            if odd == 6:
                topic = dice.choice(NAMES[:2])
            payload = encode_joint_state(values)
            yield topic, now_ns, {2: payload[:-3], 3: values}.get(odd, payload)
            if odd == 4:
                yield '/numbers', now_ns, {**NUMBERS, 'data': np.array([dice.random()])}
            if odd == 5:
                yield '/image_raw', now_ns, {**image(noise(0)), 'header': make_header(now_ns, '')}


def imported(folder, seed):
    folder.mkdir()
    outputs = {'sklog': folder / 'run.sklog.npz'}
    settings = RecorderSettings(rate=0.0, joint_topics=NAMES[:2])
    paths = import_messages(outputs, TOPICS, messages(seed), settings, decode=refuse)
    return [open_recording(path) for path in paths]


@pytest.mark.parametrize('seed', range(12))
def test_blocks_give_the_state_log_that_single_frames_give(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(joint_columns, 'MAX_JOINTS', 20)
    monkeypatch.setattr(session, '_HOARD_BYTES', 5000)
    monkeypatch.setattr(block_sampler, 'RUN_BYTES', 10_000)
    sizes, block = [], stretch.Stretch.block

    def counted(sink, source, number, times_ns, rows):
        sizes.append(len(rows))
        block(sink, source, number, times_ns, rows)

    monkeypatch.setattr(stretch.Stretch, 'block', counted)
    quick = imported(tmp_path / 'quick', seed)
    assert sum(sizes) > 50
    monkeypatch.setattr(stretch, 'suits_blocks', lambda settings: False)
    for ours, plain in zip(quick, imported(tmp_path / 'plain', seed), strict=True):
        assert_array_equal(ours.times, plain.times)
        assert_array_equal(ours.frame_numbers, plain.frame_numbers)
        assert ours.channel_meta == plain.channel_meta
        for name in plain.channel_names:
            assert_array_equal(ours.channel(name), plain.channel(name), name)
        for key in ('start_ns', 'health', 'examples', 'part'):
            assert getattr(ours.metadata, key) == getattr(plain.metadata, key)
