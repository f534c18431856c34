import json

import numpy as np
import pandas as pd
import pytest

from skelarm_recording import Recording
from skelarm_recording.formats.parquet import write_parquet, write_parquet_table
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.streams import ListTable

parquet = pytest.importorskip('pyarrow.parquet')


def test_pandas_reads_the_frames_back_and_what_is_left_out_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr('skelarm_recording.recording.frames.BLOCK_BYTES', 1000)
    values = np.random.default_rng(0).normal(size=(100, 2, 2))
    values[3] = np.nan
    channels = {'q': values[:, 0], 'jacobian': values, 'none': values[:, 0, :0]}
    source = Recording(
        ArrayFrames(np.arange(100) / 7, channels, {'q': {'columns': ['a', 'b'], 'unit': 'rad'}}),
        Metadata(start_ns=2**60 + 1),
        tables={'/status': ListTable(['frame'], [])},
    )
    (note,) = write_parquet(source, tmp_path / 'x.parquet')
    assert '/status' in note
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / 'x.parquet'), source.to_dataframe(), check_exact=True
    )
    about = json.loads(parquet.read_schema(tmp_path / 'x.parquet').metadata[b'skelarm_recording'])
    assert about['metadata']['start_ns'] == 2**60 + 1
    assert about['channels']['q']['unit'] == 'rad'


def test_columns_of_one_name_are_told_apart(tmp_path):
    channels = {'v': np.ones((1, 1)), 'v.0': np.zeros(1)}
    write_parquet(Recording(ArrayFrames([0], channels)), tmp_path / 'x.parquet')
    assert parquet.read_table(tmp_path / 'x.parquet').to_pylist() == [
        {'time': 0, 'v.0': 1, 'v.0_2': 0}
    ]


def test_a_table_keeps_its_types(tmp_path):
    columns = ['whole', 'huge', 'mixed', 'text', 'flag', 'list', 'nested']
    rows = [
        [2**60 + 1, 1, 1, '=1', True, np.array([1, 2], np.int16), [{'a': np.zeros(1)}]],
        [None, 2**64 - 1, 0.5, '', False, np.array([], np.int16), []],
    ]
    write_parquet_table(ListTable(columns, rows), tmp_path / 'x.parquet')
    assert [
        list(row.values()) for row in parquet.read_table(tmp_path / 'x.parquet').to_pylist()
    ] == [
        [2**60 + 1, 1, 1.0, '=1', True, [1, 2], '[{"a":[0.0]}]'],
        [None, 2**64 - 1, 0.5, '', False, [], '[]'],
    ]
