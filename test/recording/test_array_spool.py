import tempfile
import tracemalloc

import numpy as np
import pytest
from support.harness import Harness, joints

from skelarm_recording import open_recording
from skelarm_recording.recording import array_spool
from skelarm_recording.recording.array_spool import ArraySpool

URDF = """<robot name="r"><link name="a"/><link name="b"/>
<joint name="slide" type="prismatic"><parent link="a"/><child link="b"/></joint></robot>"""


@pytest.fixture(autouse=True)
def small_spool(monkeypatch):
    monkeypatch.setattr(array_spool, 'MEMORY_BYTES', 0)
    monkeypatch.setattr(array_spool, '_FILE_BYTES', 100_000)


def test_arrays_outlive_the_spool_and_take_no_memory():
    def arrays():
        yield np.arange(3, dtype=np.int32)
        yield from (np.arange(7 * size, dtype=float).reshape(size, 7).T for size in (999, 50_000))

    tracemalloc.start()
    with ArraySpool() as spool:
        kept = list(map(spool.keep, arrays()))
        spool.forget_pages()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 500_000
    assert all(map(np.array_equal, kept, arrays()))


def test_with_no_place_for_a_file_an_array_stays_in_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, 'tempdir', str(tmp_path / 'absent'))
    with ArraySpool() as spool:
        assert spool.keep(np.arange(3)).tolist() == [0, 1, 2]


def test_a_tree_that_is_on_disk_gives_its_poses(tmp_path):
    harness = Harness(tmp_path, rate=10, formats=('lac',)).at(1)
    harness.send('/robot_description', {'data': URDF})
    for step in range(20):
        harness.at(1 + step / 10).send('/joint_states', joints({'slide': step}))
    harness.recorder.stop()()
    with open_recording(tmp_path / 'run.lac') as run:
        assert run.transform('a', 'b', [0.25, 1.5]).x.tolist() == pytest.approx([2.5, 15])
