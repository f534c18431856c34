"""The two kinds of block in an archive's grid."""

import io
import tarfile

import numpy as np
import pytest
from support.harness import Harness

from skelarm_recording import FormatError, open_recording
from skelarm_recording.formats.lac.grid_blocks import (
    block_columns,
    dump_grid_block,
    load_grid_block,
)


def read_with_numpy(content):
    """Read a block as the archive's page says."""
    file = io.BytesIO(content)
    block = np.load(file)
    if block.dtype == np.uint8:
        changed = np.unpackbits(block, axis=1)
        changed = changed[:, : changed[0].sum()]
        block = np.load(file)[changed.cumsum() - 1].reshape(changed.shape).T
    return block


def slow_rows(frames, period):
    noise = np.random.default_rng(frames).normal(size=(frames, 200))
    rows = noise[np.arange(frames) // period]
    rows[:, 0] = np.arange(frames) // 2
    rows[:, 2] = np.nan
    rows[:, 3] = np.resize([0.0, -0.0], frames)
    return rows


@pytest.mark.parametrize('frames', [1, 7, 8, 9, 100])
@pytest.mark.parametrize('period', [1, 5, 1000])
def test_every_bit_reads_back_with_numpy_and_with_our_reader(frames, period):
    rows = slow_rows(frames, period)
    content, _ = dump_grid_block(rows)
    assert read_with_numpy(content).tobytes() == rows.tobytes()
    columns = block_columns(load_grid_block(content), np.array([9, 3, 200, 0]))
    expected = np.column_stack([rows[:, 9], rows[:, 3], np.full(frames, np.nan), rows[:, 0]])
    assert columns.tobytes() == expected.tobytes()


@pytest.mark.slow
def test_a_damaged_block_of_changes_is_refused_or_keeps_its_shape():
    content, _ = dump_grid_block(slow_rows(21, 1000))
    refused = 0
    for bit in range(8 * 900):
        damaged = bytearray(content)
        damaged[bit // 8] ^= 1 << bit % 8
        try:
            block = load_grid_block(damaged)
        except FormatError:
            refused += 1
        else:
            assert block_columns(block, np.arange(200)).shape == (21, 200)
    assert refused >= 8 * 3 * 200


def test_a_quiet_topic_takes_little_room_in_the_archive_and_the_state_log(tmp_path):
    harness = Harness(tmp_path, rate=1000)
    for second in range(1, 5):
        harness.at(second).send('/odom')
    run = harness.save()
    plain_bytes = 8 * run.to_dataframe().size
    with tarfile.open(run.path) as tar:
        assert sum(member.size for member in tar if '/grid/' in member.name) < plain_bytes / 10
    assert (tmp_path / 'run.sklog.npz').stat().st_size < plain_bytes / 10
    with open_recording(tmp_path / 'run.sklog.npz') as state_log:
        assert state_log.to_dataframe().equals(run.to_dataframe())
