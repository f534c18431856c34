import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

from skelarm_recording import Recording, open_recording
from skelarm_recording.convert.files import ConversionJob, convert
from skelarm_recording.formats.registry import FORMATS
from skelarm_recording.formats.sklog import write_sklog
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.recording.metadata import Metadata

TEXT = st.text(max_size=12)
NAMES = st.sampled_from(['q', 'x', 'mission_time', 'frame', 'a/b', 'a.b', 'é ,"']) | st.text(
    st.characters(min_codepoint=1).filter(lambda c: not '\ud800' <= c <= '\udfff'),
    min_size=1,
    max_size=8,
)
DATA = st.recursive(
    st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@st.composite
def recordings(draw):
    length = draw(st.integers(0, 6))
    times = sorted(draw(st.lists(st.floats(-1e6, 2e9), min_size=length, max_size=length)))
    numbers = sorted(draw(st.sets(st.integers(0, 99), min_size=length, max_size=length)))
    channels = {}
    meta = {}
    for name in draw(st.lists(NAMES.filter('time'.__ne__), max_size=4, unique=True)):
        # The text form cannot tell the shape of a channel that has no frames.
        shape = draw(st.sampled_from([(), (1,), (3,), (0,), (2, 2)])) if length else ()
        channels[name] = draw(arrays.arrays(np.float64, (length, *shape)))
        described = {'unit': TEXT, 'label': TEXT, 'columns': st.lists(TEXT, max_size=3)}
        if entry := draw(st.fixed_dictionaries({}, optional=described)):
            meta[name] = entry
    metadata = Metadata(
        producer='a test',
        created_at='2026-01-02T03:04:05+00:00',
        description=draw(TEXT),
        task=draw(TEXT),
        start_ns=draw(st.integers(0, 2**62)),
        extra=draw(st.dictionaries(TEXT, DATA, max_size=3)),
    )
    return Recording(ArrayFrames(times, channels, meta, numbers), metadata)


def assert_same(found, expected):
    assert found.channel_names == expected.channel_names
    assert found.channel_meta == expected.channel_meta
    assert_array_equal(found.frame_numbers, expected.frame_numbers)
    for name in ['time', *expected.channel_names]:
        assert found.channel(name).shape == expected.channel(name).shape
        assert_array_equal(found.channel(name), expected.channel(name))
    for key in ('description', 'task', 'start_ns', 'rate', 'skeleton', 'urdf', 'topics'):
        assert getattr(found.metadata, key) == getattr(expected.metadata, key)
    assert found.metadata.extra.items() >= expected.metadata.extra.items()


def through(source, formats, folder):
    for step, format in enumerate(formats):
        (source,) = convert(
            ConversionJob(source, folder / f'{step}{FORMATS[format].ending}', format)
        ).paths
        with open_recording(source) as recording:
            yield recording


@pytest.mark.slow
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(recordings(), st.permutations(['sklog', 'toml', 'lac']))
def test_any_recording_survives_any_order_of_the_three_formats(recording, formats):
    with tempfile.TemporaryDirectory() as name:
        write_sklog(recording, Path(name, 'first.npz'))
        for found in through(Path(name, 'first.npz'), formats, Path(name)):
            assert_same(found, recording)


@pytest.mark.parametrize('name', ['sklog/reach.sklog.npz', 'lac/two_cameras_png.lac'])
def test_the_files_of_skelarm_and_lac_data_survive_too(shared, tmp_path, name):
    with open_recording(shared / 'reference' / name) as original:
        for found in through(original.path, ['lac', 'toml', 'sklog', 'lac'], tmp_path):
            assert_array_equal(found.to_dataframe(), original.to_dataframe())
            assert_array_equal(found.frame_numbers, original.frame_numbers)
            assert found.metadata.skeleton == original.metadata.skeleton
