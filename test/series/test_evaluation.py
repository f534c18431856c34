"""Expressions of a whole run: reductions, time, and two topics in one term."""

import math

import numpy as np
import pandas as pd
import pytest
from support.metric_runs import ROS, joints, ns, pose, twist, write

from skelarm_recording import MetricError, ParameterError, Recording, open_recording
from skelarm_recording.analysis.checks.violations import assertion_violations
from skelarm_recording.convert.files import ConversionJob, convert
from skelarm_recording.formats.bag.recording import bag_recording
from skelarm_recording.recording import recording as model
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.series.evaluation import Evaluator
from skelarm_recording.series.queries import run_condition
from skelarm_recording.series.samples import Samples, SampleStream, merged

TICKS = np.arange(1000) / 100
ELBOW = np.where(np.arange(1000) == 555, 9.0, np.sin(TICKS))
X = 'pose.position.x'


def turned(time):
    return math.remainder(2 * time, math.tau)


@pytest.fixture(scope='module')
def folder(tmp_path_factory):
    """The robot goes 1 m/s. /truth is exact, and /slow and /amcl are 2 cm ahead and come late."""
    folder = tmp_path_factory.mktemp('runs')
    entries = [
        joints('/joint_states', time, elbow=elbow, wrist=turned(time))
        for time, elbow in zip(TICKS, ELBOW, strict=True)
    ]
    entries += (pose('/truth', time, (time, 0, 0), lag=0.001) for time in TICKS[::2])
    for time in TICKS[:-50:20] + 0.013:
        entries.append(pose('/slow', time, (time + 0.02, turned(time), 0), lag=0.05))
        entries.append(('/answer', ns(time + 0.06), ROS.text('done')))
    # A filter that takes 0.3 s, and so sends the next pose's result first; it drops one.
    entries += (pose('/filtered', t, (t, 0, 0), lag=0.35) for t in TICKS[20:-50:20] + 0.013)
    entries += (pose('/amcl', time, (time + 0.02, 0, 0)) for time in (1.005, 1.5, 7.111))
    entries += (pose('/patchy', t, (t, 0, 0)) for t in TICKS if not 3 < t < 5)
    entries += [pose('/goal_pose', 0, (10, 0, 0)), pose('/goal_pose', 5, (20, 0, 0))]
    entries += [('/cmd_vel', ns(0), twist(1.0)), ('/cmd_vel', ns(5), twist(3.0))]
    entries += [('/mode', ns(0), ROS.text('IDLE')), ('/mode', ns(5.5), ROS.text('AUTO'))]
    write(folder / 'bag', entries)
    for name, format in (('run.lac', 'lac'), ('run.sklog.npz', 'sklog')):
        convert(ConversionJob(folder / 'bag', folder / name, format))
    return folder


@pytest.fixture(params=['bag', 'run.lac'])
def run(request, folder, monkeypatch):
    """The bag comes in many small batches."""
    monkeypatch.setattr(bag_recording, 'BATCH_MESSAGES', 70)
    monkeypatch.setattr(model, 'BATCH_MESSAGES', 700)
    with open_recording(folder / request.param) as recording:
        yield recording


def test_reductions_and_times(run):
    expected = {
        'std(q.elbow + 1e9)': ELBOW.std(),
        'rms(q.elbow)': np.sqrt(np.mean(ELBOW**2)),
        'percentile(q.elbow, 95)': np.percentile(ELBOW, 95),
        'percentile(q.elbow, 100)': 9,
        'max(abs(q.elbow - mean(q.elbow)))': 9 - ELBOW.mean(),
        'mean(q.elbow if 2 <= time < 3 else nan)': ELBOW[200:300].mean(),
        "min(truth.pose.position.x if mode.data == 'AUTO' else nan)": 5.5,
        "time_of(q.elbow > 5) - time_of(mode.data == 'AUTO')": 0.05,
        'time_of(truth.pose.position.x >= 0.5 * last(truth.pose.position.x))': 5,
        'last(time)': 9.99,
        'mean(latency.slow)': 0.05,
        'max(delay(slow, answer))': 0.01,
        "min(delay('/slow', filtered))": 0.3,
        'max(delay(slow, filtered))': 0.3,
    }
    evaluator = Evaluator(run)
    assert {text: evaluator.metric(text) for text in expected} == pytest.approx(expected, abs=1e-6)


def test_a_result_is_a_number_a_truth_a_text_a_series_or_a_table(run):
    assert run.evaluate('max(q.elbow) < 10') is True
    assert run.evaluate('last(mode.data)') == 'AUTO'
    series = run.evaluate('2 * q.elbow')
    assert isinstance(series, pd.Series)
    assert series.index.name == 'time'
    assert np.allclose(series.index, TICKS)
    assert np.array_equal(series, 2 * ELBOW)
    assert list(run.evaluate('abs(q)')) == ['q.elbow', 'q.wrist']


@pytest.mark.parametrize(
    ('text', 'count', 'value'),
    [
        (f'slow.{X} - truth.{X}', 48, 0.02),
        (f'truth.{X} - slow.{X}', 48, -0.02),
        (f'amcl.pose.{X} - truth.{X}', 3, 0.02),
        (f'slow.{X} - patchy.{X}', 38, 0.02),
        (f'latency.slow + truth.{X} - time', 48, 0.05),
    ],
)
def test_measurements_are_compared_at_the_stamps_of_the_slower(run, text, count, value):
    assert run.evaluate(text).dropna().tolist() == pytest.approx([value] * count)


def test_an_angle_is_not_interpolated_across_its_wrap(tmp_path):
    entries = [joints('/joint_states', time, wrist=turned(time)) for time in TICKS[:300]]
    entries += (pose('/slow', time, (turned(time), 0, 0)) for time in TICKS[7:290:10] + 0.007)
    with open_recording(write(tmp_path / 'bag', entries)) as run:
        assert run.evaluate(f'max(abs(q.wrist - slow.{X}))') == pytest.approx(0.006)


def test_a_state_log_pairs_the_messages_that_its_frames_show(folder):
    with open_recording(folder / 'run.sklog.npz') as run:
        evaluator = Evaluator(run)
        assert evaluator.metric(f'rms(slow.{X} - truth.{X})') == pytest.approx(0.02)
        frames, paired = evaluator.notes
        assert 'only its frames' in frames
        assert 'stamps of /slow' in paired
        assert evaluator.metric('duration')
        assert evaluator.notes == ()
        with pytest.raises(MetricError, match='holds only frames'):
            run.evaluate('max(latency.slow)')


@pytest.mark.parametrize(
    ('name', 'values'), [('cmd_vel.linear.x', (1, 3)), (f'goal_pose.{X}', (10, 20))]
)
def test_a_command_stands_at_every_stamp_of_a_measurement(run, name, values):
    found = run.evaluate(f'{name} + 0 * truth.{X}')
    assert found.tolist() == np.repeat(values, 250).tolist()


def test_terms_that_and_or_join_see_every_message(run):
    text = f'q.elbow < 5 or abs(slow.{X} - truth.{X}) > 1'
    (violation,), notes = assertion_violations(run, run_condition(text))
    assert violation.time == pytest.approx(5.55)
    assert 'q.elbow is 9' in violation.detail
    assert notes == ['/truth is taken only at the stamps of /slow']
    assert not Evaluator(run).measure(text).holds


def test_a_block_that_comes_late_is_still_seen():
    def stream(key, *blocks):
        return SampleStream(
            [key], [Samples(np.array(t), {key: np.array(t)[:, None]}, {}) for t in blocks]
        )

    late = stream('a', [0.0, 1, 10], [11.0, 12, 13], [20.0, 21, 22], [5.0, 23])
    blocks = list(merged([late, stream('b', *([t, t + 0.5] for t in range(30)))]))
    seen = np.concatenate([block.values['a'][:, 0] for block in blocks])
    assert set(seen[~np.isnan(seen)]) == {0, 1, 5, 10, 11, 12, 13, 20, 21, 22, 23}


def test_a_boolean_label_is_a_truth():
    run = Recording(metadata=Metadata(labels={'success': True, 'speed': 1}))
    assert run.evaluate('labels.success') is True
    assert run.evaluate('labels.speed') is not True


def test_an_assertion_is_measured_where_it_is_nearest_to_failing(run):
    measure = Evaluator(run).measure
    assert measure('-20 < q.elbow < 10')[:5] == (True, 'q.elbow', 9, 10, pytest.approx(5.55))
    assert measure('8 >= max(q.elbow)')[:5] == (False, 'max(q.elbow)', 9, 8, None)
    assert measure("mode.data != 'FAULT'")[:3] == (True, "mode.data != 'FAULT'", None)
    assert measure('delay(slow, filtered) < 1').notes == (
        '1 of 48 messages of /slow have no result on /filtered',
    )


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('time_of(q.elbow > 10)', 'q.elbow > 10 never holds'),
        ('max(q.elbow if time > 99 else nan)', 'has no value'),
        ('max(q.elbow - time_of(q.elbow > 10))', 'never holds'),
        ('max(q.knee - truth.pose.position.x)', 'q.knee matches no joint'),
        ('max(slow.nothing - q.elbow)', 'slow.nothing is no field of /slow'),
        ('max(latency.slo)', 'did you mean slow'),
        ('max(latency.mode)', 'no header stamp'),
        ('max(tracking)', 'no topic gives targets'),
        ('labels.speed', 'no value of labels.speed'),
        ('0 / (0 * duration)', 'not a number'),
        ('1 / (0 * duration)', 'infinite'),
    ],
)
def test_what_a_run_cannot_give_is_an_error_with_its_cause(folder, text, cause):
    with open_recording(folder / 'bag') as run, pytest.raises(MetricError, match=cause) as caught:
        run.evaluate(text)
    assert cause in caught.value.cause
    assert 'the condition' not in caught.value.cause


@pytest.mark.filterwarnings('ignore:.*on another clock')
def test_stamps_of_another_clock_give_no_latency(tmp_path):
    entries = [pose('/odom', time, (time, 0, 0), lag=1000) for time in TICKS[:100]]
    mixed = entries + [joints('/joint_states', time + 1000, a=0) for time in TICKS[:100]]
    for name, own in (('simulated', entries), ('mixed', mixed)):
        run = open_recording(write(tmp_path / name, own))
        with run, pytest.raises(MetricError, match='another clock'):
            run.evaluate('max(latency.odom)')


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('percentile(x)', 'a number from 0 to 100'),
        ('percentile(x, 101)', 'a number from 0 to 100'),
        ('time_of(duration > 1)', 'changes over time'),
        ('ape(a)', 'write ape as'),
        ('ape(a, b + 1)', 'write ape as'),
        ('ape(a, b, scale=true)', 'write ape as'),
        ('ape(a, a)', 'with itself'),
        ('rpe(a, b)', 'length of a stretch'),
        ('rpe(a, b, -1)', 'length of a stretch'),
        ('max(' * 30 + 'a' + ')' * 30, 'more than 20 deep'),
    ],
)
def test_a_wrong_expression_is_refused_before_any_run_is_read(text, cause):
    with pytest.raises(ParameterError, match=cause) as caught:
        run_condition(text)
    assert not isinstance(caught.value, MetricError)
