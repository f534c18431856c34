"""ape and rpe: against known paths, and against evo."""

import math

import numpy as np
import pytest
from support.metric_runs import pose, transform, write
from support.peers import run_under

from skelarm_recording import MetricError, open_recording
from skelarm_recording.series.evaluation import Evaluator

EVO = """
import copy, json, sys
from evo.core import metrics, sync
from evo.tools import file_interface
from rosbags.rosbag2 import Reader

def read(name):
    if name.endswith('.tum'):
        return file_interface.read_tum_trajectory_file(name)
    with Reader(sys.argv[1]) as reader:
        return file_interface.read_bag_trajectory(reader, name)

def errors(metric, reference, estimate):
    metric.process_data((reference, estimate))
    return metric.error.tolist()

found = []
for own, theirs in zip(sys.argv[2::2], sys.argv[3::2]):
    reference, estimate = sync.associate_trajectories(read(theirs), read(own))
    aligned = copy.deepcopy(estimate)
    aligned.align(reference)
    drift = metrics.RPE(delta=0.5, delta_unit=metrics.Unit.meters)
    found.append([
        errors(metrics.APE(), reference, estimate),
        errors(metrics.APE(), reference, aligned),
        errors(drift, reference, estimate),
    ])
print(json.dumps(found))
"""
TICKS = np.arange(600) / 100


def curve(time):
    return np.array([2 * math.cos(time), math.sin(2 * time), time / 5])


@pytest.fixture(scope='module')
def bag(tmp_path_factory):
    """/ties is always midway between two poses of /truth, and some of /odom have no partner."""
    random = np.random.default_rng(0)
    entries = [pose('/truth', t, curve(t), t) for t in TICKS if not 2 < t < 2.5]
    for topic, times in [
        ('/odom', TICKS[::3] + random.uniform(0, 0.02, 200)),
        ('/ties', TICKS[::2] + 0.005),
        ('/amcl', np.sort(random.uniform(0, 6, 40))),
    ]:
        for time in times:
            xyz = curve(time) * 1.02 + random.normal(0.1, 0.01, 3)
            entries.append(pose(topic, time, xyz, 1.05 * time, lag=0.05))
    entries += (transform('odom', 'base', t + 0.002, curve(t), t) for t in TICKS[::2])
    entries += (transform('map', 'odom', t, (t / 50, 0, 0), t / 99) for t in TICKS[::20])
    return write(tmp_path_factory.mktemp('poses') / 'bag', entries)


@pytest.mark.slow
def test_ape_and_rpe_equal_those_of_evo(bag, tmp_path, run_cli):
    exported = tmp_path / 'base.tum'
    assert run_cli('convert', bag, exported, '--table', 'tf.map.base').code == 0
    pairs = [('odom', 'truth'), ('truth', 'odom'), ('ties', 'truth'), ('amcl', 'truth')]
    names = [f'/{name}' for pair in pairs for name in pair]
    theirs = run_under('EVO_PYTHON', EVO, bag, *names, exported, '/truth')
    with open_recording(bag) as run:
        for (a, b), expected in zip([*pairs, ('tf.map.base', 'truth')], theirs, strict=True):
            texts = f'ape({a}, {b})', f'ape({a}, {b}, align=true)', f'rpe({a}, {b}, 0.5)'
            for text, errors in zip(texts, expected, strict=True):
                assert len(errors) > 10
                assert run.evaluate(text).tolist() == pytest.approx(errors, abs=1e-9, rel=0), text


@pytest.fixture(scope='module')
def line(tmp_path_factory):
    """/odom goes 10% too far, /moved is the truth seen from elsewhere, and tf is 1 m beside it."""
    entries = []
    for time in np.arange(17) / 4:
        entries.append(pose('/truth', time, (time, 0, 0)))
        entries.append(pose('/odom', time, (1.1 * time, 0, 0), lag=0.3))
        entries.append(pose('/moved', time, (5, 5 + time, 0)))
        entries.append(pose('/between', time + 0.1, (time, 0, 0)))
        entries.append(pose('/diverged', time, (time if time < 3 else math.nan, 0, 0)))
        entries.append(pose('/device', time - 5000, (time, 0, 0), lag=5000))
        entries.append(transform('map', 'a/base', time, (time, 1, 0)))
        entries.append(transform('moon', 'rover', time, (time, 1, 0)))
    with open_recording(write(tmp_path_factory.mktemp('line') / 'bag', entries)) as recording:
        yield recording


@pytest.mark.parametrize(
    ('text', 'value'),
    [
        ('max(ape(odom, truth))', 0.4),
        ('time_of(ape(odom, truth) > 0.19)', 2),
        ('max(ape(odom, truth, align=true))', 0.2),
        ('max(ape(moved, truth, align=true))', 0),
        ('mean(rpe(odom, truth, 1))', 0.1),
        ("mean(ape(tf.map['a/base'], truth))", 1),
        ('max(ape(between, truth, within=0.11))', 0),
        ('last(tf.moon.rover.x - tf.rover.moon.y)', 5),
        ('max(ape(odom, diverged))', 0.275),
    ],
)
def test_the_errors_of_known_paths(line, text, value):
    assert line.evaluate(text) == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('ape(between, truth)', 'the nearest are 0.1 s apart'),
        ('ape(device, truth)', 'as on two clocks'),
        ('ape(diverged, truth)', '5 poses of /diverged are not finite, from 3.000 s'),
        ('rpe(odom, truth, 10)', 'travels 4.4 m, less than 10 m'),
        ('ape(odon, truth)', 'did you mean odom'),
        ('ape(tf.map.rover, truth)', 'not connected'),
        ('ape(tf.map.nothing, truth)', "no frame 'nothing'"),
    ],
)
def test_paths_that_cannot_be_compared_give_the_cause(line, text, cause):
    with pytest.raises(MetricError, match=cause):
        line.evaluate(f'rms({text})')


def test_what_is_not_compared_is_noted(line):
    evaluator = Evaluator(line)
    assert evaluator.metric('max(ape(odom, truth))')
    assert evaluator.notes == ()
    evaluator.metric('max(ape(odom, diverged))')
    assert evaluator.notes == (
        '5 poses of /diverged are not finite',
        '/odom and /diverged are compared only from 0.000 s to 2.750 s, and /odom lasts 4.000 s',
    )


def test_poses_are_exported_as_tum_text(line, tmp_path, run_cli):
    target = tmp_path / 'odom.tum'
    assert run_cli('convert', line.path, target, '--table', '/odom').code == 0
    assert target.read_text().splitlines()[5:7] == [
        '1700000001.000000000 1.1 0.0 0.0 0.0 0.0 0.0 1.0',
        '1700000001.250000000 1.375 0.0 0.0 0.0 0.0 0.0 1.0',
    ]
    for flags, cause in [((), '--table'), (('--table', '/tf'), 'two frames')]:
        refused = run_cli('convert', line.path, tmp_path / 'other.tum', *flags)
        assert refused.code == 1
        assert cause in refused.err
    assert not (tmp_path / 'other.tum').exists()
