"""This module is itself a small format: JSON, with a list for each channel."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from skelarm_recording import Recording, open_recording
from skelarm_recording.formats.registry import FORMATS, Format
from skelarm_recording.recording.frames import ArrayFrames


def read_lists(path):
    lists = json.loads(path.read_text())
    times = lists.pop('time')
    channels = {name: np.array(values) for name, values in lists.items()}
    return Recording(ArrayFrames(times, channels), path=path, format='lists')


def write_lists(recording, path):
    names = ['time', *recording.channel_names]
    path.write_text(json.dumps({name: recording.channel(name).tolist() for name in names}))
    return ['left out: the units']


@pytest.fixture
def register(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / 'run.csv').write_text('time,speed\n0.0,1\n0.5,2\n1.0,4\n')
    module = SimpleNamespace(read_lists=read_lists, write_lists=write_lists)
    monkeypatch.setitem(sys.modules, 'skelarm_recording.formats.lists', module)

    def add(**functions):
        entry = Format('lists', endings=('.lists',), magic=(b'{"time"',), **functions)
        monkeypatch.setitem(FORMATS, 'lists', entry)

    return add


def test_one_entry_is_enough_to_convert_to_and_from_a_new_format(register, run_cli, tmp_path):
    register(read='read_lists', write='write_lists')
    code, _, err = run_cli('convert', 'run.csv', 'logs/', '--to', 'lists')
    assert code == 0
    assert 'left out: the units' in err
    assert run_cli('convert', 'logs', 'back', '--to', 'lac', '--start', '0.5').code == 0
    with open_recording('back/run.lac') as back:
        assert back.times.tolist() == [0, 0.5]
        assert back.channel('speed').tolist() == [2, 4]
    renamed = (tmp_path / 'logs/run.lists').rename('no-ending')
    assert open_recording(renamed).format == 'lists'


def test_one_entry_is_enough_to_list_and_describe_a_new_format(register, run_cli):
    register(read='read_lists', write='write_lists')
    assert run_cli('convert', 'run.csv', 'logs/run.lists').code == 0
    (listed,) = json.loads(run_cli('ls', 'logs', '--json').out)
    described = json.loads(run_cli('info', 'logs/run.lists', '--json').out)
    assert listed['path'].endswith('run.lists')
    assert described['format'] == 'lists'
    assert described['frames'] == 3


def test_a_format_with_no_writer_is_refused_as_a_target(register, run_cli):
    register(read='read_lists')
    code, _, err = run_cli('convert', 'run.csv', 'run.lists')
    assert code == 1
    assert 'lists is read, but cannot be written' in err
