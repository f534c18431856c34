import datetime
import json
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from skelarm_recording import FormatError, ParameterError, RecordingWarning, StateLog, WriteError
from skelarm_recording.formats.sklog import read_sklog
from skelarm_recording.robot.skeleton import Link, Skeleton

ARM = Skeleton((Link(0.6, 1.4, 0.04, 0.3), Link(0.45, 0.9, 0.015, 0.2)), 0.1)
AWKWARD = 'CR\r ESC\x1b NUL\0 DEL\x7f "\\'


def filled(frames=3):
    log = StateLog(ARM, producer=AWKWARD, channel_meta={'q': {'unit': 'rad'}}, extra={'a\n': 1})
    for k in range(frames):
        state = SimpleNamespace(q=[k, -k], dq=np.float32([0.5, k]), tau=(np.nan, np.inf))
        log.record_skeleton(state, k / 10, touching=k == 1, one=[k], jacobian=np.eye(2) * k, no=[])
    return log


def as_bytes(log):
    return [(name, values.shape, values.tobytes()) for name, values in log.to_arrays().items()]


def test_channels_keep_their_order_and_shapes_as_floats():
    log = filled()
    assert len(log) == 3
    assert log.channel_names == ['q', 'dq', 'tau', 'touching', 'one', 'jacobian', 'no']
    shapes = [values.shape for values in log.to_arrays().values()]
    assert shapes == [(3,), (3, 2), (3, 2), (3, 2), (3,), (3, 1), (3, 2, 2), (3, 0)]
    assert log.channel('touching').tolist() == [0.0, 1.0, 0.0]
    assert log.times.tolist() == log.channel('time').tolist() == [0.0, 0.1, 0.2]
    assert datetime.datetime.fromisoformat(log.created_at).utcoffset().total_seconds() == 0
    with pytest.raises(KeyError, match='speed'):
        log.channel('speed')


@pytest.mark.parametrize(('method', 'name'), [('save', 'a.npz'), ('export_toml', 'a.toml')])
def test_a_saved_log_loads_the_same_with_later_edits(tmp_path, method, name):
    log = filled()
    log.extra['late'] = {'flag': np.bool_(True), 'mixed': [1, {'a': 2}], 3: 'x', 'none': None}
    log.channel_meta['dq'] = {'columns': ['a', 'b']}
    loaded = StateLog.load(getattr(log, method)(tmp_path / name))
    assert as_bytes(loaded) == as_bytes(log)
    assert loaded.producer == AWKWARD
    assert loaded.created_at == log.created_at
    assert loaded.extra == {'a\n': 1, 'late': {'flag': True, 'mixed': [1, {'a': 2}], '3': 'x'}}
    assert loaded.channel_meta == log.channel_meta
    assert loaded.build_skeleton() == ARM


@pytest.mark.parametrize('name', ['reach', 'no_skeleton'])
def test_a_log_of_skelarm_is_unchanged_by_load_and_save(shared, tmp_path, name):
    source = shared / 'reference' / 'sklog' / f'{name}.sklog.npz'
    expected = json.loads(source.with_name(f'{name}.expected.json').read_text())
    log = StateLog.load(StateLog.load(source).save(tmp_path / 'copy'))
    for key in ('producer', 'created_at', 'channel_names', 'channel_meta', 'extra'):
        assert getattr(log, key) == expected[key]
    with np.load(source) as original:
        assert as_bytes(log) == [
            (key, original[key].shape, original[key].tobytes()) for key in original.files[:-1]
        ]
    if expected['skeleton']:
        assert log.build_skeleton().to_dict() == expected['skeleton']
    else:
        with pytest.raises(ValueError, match='no skeleton'):
            log.build_skeleton()


@pytest.mark.slow
def test_the_real_skelarm_loads_a_log_and_agrees_on_kinematics(tmp_path, skelarm):
    script = """
        import json, sys
        from skelarm import StateLog, compute_forward_kinematics
        log = StateLog.load(sys.argv[1])
        arm = log.build_skeleton()
        arm.q = log.channel('q')[1]
        compute_forward_kinematics(arm)
        arrays = [(k, v.shape, v.tobytes().hex()) for k, v in log.to_arrays().items()]
        print(json.dumps([arrays, log.producer, log.extra, [arm.links[-1].xe, arm.links[-1].ye]]))
    """
    log = filled()
    arrays, producer, extra, tip = skelarm(script, log.save(tmp_path / 'run.sklog.npz'))
    assert arrays == [[name, list(shape), data.hex()] for name, shape, data in as_bytes(log)]
    assert producer == AWKWARD
    assert extra == log.extra
    assert ARM.forward_kinematics(log.channel('q'))[1, -1] == pytest.approx(tip)


def test_values_are_copied_in_and_out():
    log = StateLog()
    buffer = np.zeros(2)
    for k in range(100):
        buffer[:] = k
        log.record(time=k, q=buffer)
    log.channel('q')[:] = log.to_arrays()['q'][:] = -1
    assert log.channel('q')[:, 1].tolist() == list(range(100))


@pytest.mark.parametrize(
    ('channels', 'message'),
    [
        ({'q': [1, 2]}, 'first had'),
        ({'q': [1, 2], 'v': 0, 'more': 0}, 'first had'),
        ({'v': 0, 'q': [1]}, r"'q' has shape \(1,\)"),
        ({'q': 1.0, 'v': 0}, r"'q' has shape \(\)"),
        ({'q': [1, 2], 'v': None}, "'v' must be numbers"),
        ({'q': [1, None], 'v': 0}, "'q' must be numbers"),
        ({'q': [1, 2], 'v': '1.5'}, "'v' must be numbers"),
        ({'q': [1, 2], 'v': 1j}, "'v' must be numbers"),
        ({'q': [1, 2], 'v': 2**53 + 1}, 'would round'),
        ({'q': [0.5, 2**53 + 1], 'v': 0}, 'would round'),
        ({'q': np.array([0, -(2**63)]), 'v': 0}, 'would round'),
        ({'q': [1, 2], 'v': 0, 'time': 3}, 'time axis'),
    ],
)
def test_a_bad_frame_is_refused_and_changes_nothing(channels, message):
    log = StateLog()
    log.record(0, q=[3, 4], v=5)
    with pytest.raises(ParameterError, match=message):
        log.record(1, **channels)
    log.record(2, v=8, q=[6, 7])
    assert {name: values.tolist() for name, values in log.to_arrays().items()} == {
        'time': [0, 2],
        'q': [[3, 4], [6, 7]],
        'v': [5, 8],
    }


def test_a_name_is_either_saved_or_refused_at_once(tmp_path):
    log = StateLog()
    for name in ('__meta__', 'a\0', 'time.npy'):
        with pytest.raises(ParameterError, match='cannot be named'):
            log.record(0, **{name: 1})
    names = ['file', 'allow_pickle', 'self', 'a/b c.肘', '../up', '']
    log.record(0, **dict.fromkeys(names, 1))
    assert StateLog.load(log.save(tmp_path / 'a')).channel_names == names


def test_extra_that_cannot_be_stored_is_refused_at_once_but_never_loses_a_run(tmp_path):
    with pytest.raises(ParameterError, match=r'extra\.model is a'):
        StateLog(extra={'model': object()})
    log = filled()
    log.extra['model'] = object()
    with pytest.warns(RecordingWarning, match=r'extra\.model'):
        assert len(StateLog.load(log.save(tmp_path / 'a'))) == 3


def test_an_empty_log_loads_and_then_takes_channels(tmp_path):
    log = StateLog.load(StateLog().save(tmp_path / 'empty'))
    assert len(log) == 0
    assert log.times.shape == (0,)
    log.record(0.5, q=[1])
    assert log.channel('q').tolist() == [[1]]
    np.savez(tmp_path / 'no_rows.npz', time=[], q=np.empty((0, 2)), __meta__='')
    assert StateLog.load(tmp_path / 'no_rows.npz').to_arrays()['q'].shape == (0, 2)


def test_foreign_types_and_keys_survive_load_and_save(tmp_path):
    arrays = {'stamp': np.array([2**60 + 1]), 'mode': np.array(['fast'])}
    np.savez(tmp_path / 'a.npz', time=[0.0], **arrays, __meta__='[theirs]\nx = 1', junk=[1, 2])
    with pytest.warns(RecordingWarning, match='junk is left out'):
        log = StateLog.load(tmp_path / 'a.npz')
    for path in (log.save(tmp_path / 'b'), log.export_toml(tmp_path / 'b.toml')):
        again = StateLog.load(path)
        assert again.channel('stamp')[0] == 2**60 + 1
        assert again.channel('mode')[0] == 'fast'
    assert '[theirs]' in (tmp_path / 'b.toml').read_text()


def test_a_loaded_recording_keeps_its_metadata_when_frames_are_added(project, tmp_path):
    log = StateLog.load(project / 'test' / 'golden' / 'state_log_v1.sklog.npz')
    log.record(0.2, **{name: log.channel(name)[1] for name in log.channel_names})
    recording = read_sklog(log.save(tmp_path / 'longer'))
    assert recording.channel('q')[[1, 3], 0].tolist() == [0.1, 0.1]
    assert recording.metadata.task == 'reach'
    assert 'count from 0' in recording.warnings[0]


def test_a_failed_save_leaves_what_was_there(tmp_path, monkeypatch):
    path = filled(2).save(tmp_path / 'run.sklog')
    assert path.name == 'run.sklog.npz'
    with pytest.raises(WriteError, match='folder'):
        filled().export_toml(tmp_path)

    def full_disk(*arguments):
        raise OSError(28, 'No space left on device')

    with monkeypatch.context() as patch, pytest.raises(WriteError, match='No space'):
        patch.setattr('zipfile.ZipFile.writestr', full_disk)
        filled(5).save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert len(StateLog.load(path)) == 2
    assert len(StateLog.load(filled(5).save(path))) == 5


def test_damage_is_found_on_loading(tmp_path):
    log = StateLog()
    log.record(0, q=np.full(10_000, 1.5))
    data = bytearray(log.save(tmp_path / 'a').read_bytes())
    data[40_000] ^= 1
    (tmp_path / 'a.npz').write_bytes(data)
    with pytest.raises(FormatError, match=r'a\.npz: q\.npy is damaged'):
        StateLog.load(tmp_path / 'a.npz')


def test_recording_and_saving_take_less_than_twice_the_data(tmp_path):
    log = StateLog()
    row = np.zeros(500)
    tracemalloc.start()
    for k in range(2000):
        log.record(k / 100, q=row)
    log.save(tmp_path / 'a')
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 2000 * row.nbytes
