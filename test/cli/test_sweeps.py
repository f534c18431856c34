"""Metrics of many runs: ``ls --metric``, ``plot FOLDER``, and ``check`` as a gate."""

import io
import json
import shutil
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from support.sweeps import record_run

from skelarm_recording import list_recordings
from skelarm_recording.analysis.sweeps.metrics import parse_metrics

PEAK = '--metric', 'peak=max(tau.elbow)'
NO_WORSE = '--assert', 'peak <= 1.1 * baseline.peak'


@pytest.fixture(scope='module')
def sweep(tmp_path_factory):
    """Peaks of 2, 4 and 8, a run with no elbow, and one that cannot be read."""
    folder = tmp_path_factory.mktemp('sweep')
    record_run(folder, 'a', 1, ('lac', 'sklog'), speed=1, robot='arm', note='=1+1')
    record_run(folder, 'b', 2, speed=2, robot='arm')
    record_run(folder, 'c', 4, speed=2, robot='arm')
    record_run(folder, 'd', None, speed=3, robot='arm')
    (folder / 'e.lac').write_text('not a recording')
    return folder


@pytest.fixture(scope='module')
def good(tmp_path_factory):
    """At speed 1 the peak is 2, and at speed 2 the median is 4."""
    folder = tmp_path_factory.mktemp('good')
    record_run(folder, 'slow', 1, speed=1)
    for name, effort in {'low': 1.5, 'middle': 2, 'outlier': 50}.items():
        record_run(folder, name, effort, speed=2)
    return folder


@pytest.fixture
def draw(run_cli, tmp_path, monkeypatch):
    """Run ``plot``, and return its outcome and the panels of its figure."""
    figure_class = pytest.importorskip('matplotlib.figure').Figure
    figures = []
    save = figure_class.savefig

    def keep(figure, *arguments, **options):
        figures.append(figure)
        save(figure, *arguments, **options)

    def run(*words):
        said = run_cli('plot', *words, '-o', tmp_path / 'out.svg')
        assert (tmp_path / 'out.svg').exists() == (said.code == 0)
        return said, figures[-1].axes if figures else []

    monkeypatch.setattr(figure_class, 'savefig', keep)
    return run


def points(axes, kind):
    return [line.get_xydata().tolist() for line in axes.lines if line.get_gid() == kind]


@pytest.mark.parametrize(
    ('item', 'name', 'expression'),
    [
        ('peak=max(tau)', 'peak', 'max(tau)'),
        (' peak (N m) = max(tau) ', 'peak (N m)', 'max(tau)'),
        ("calm=labels.mode=='a=b'", 'calm', "labels.mode=='a=b'"),
        ('max(tau)', 'max(tau)', 'max(tau)'),
        ('max(tau) <= 3', 'max(tau) <= 3', 'max(tau) <= 3'),
        ('max(tau)==3', 'max(tau)==3', 'max(tau)==3'),
    ],
)
def test_a_metric_is_named_or_is_its_own_name(item, name, expression):
    assert {key: own.text for key, own in parse_metrics([item]).items()} == {name: expression}


def test_the_table_has_the_labels_that_differ_and_says_why_a_metric_is_missing(sweep, run_cli):
    said = run_cli('ls', sweep, *PEAK, '--where', 'labels.speed > 1')
    header, *rows, count, cause = said.out.splitlines()
    assert said.code == 0
    assert header.split()[3:] == ['speed', 'peak']
    assert [row.split()[-2:] for row in rows] == [['2', '4'], ['2', '8'], ['3', 'missing']]
    assert count == '3 of 5 runs, with robot=arm'
    assert 'd.lac' in cause
    assert 'tau.elbow matches no joint' in cause


def test_where_can_name_a_metric(sweep, run_cli):
    rows = json.loads(run_cli('ls', sweep, *PEAK, '--where', 'peak > 3', '--json').out)
    assert [row['metrics']['peak'] for row in rows] == [4, 8]


def test_what_a_metric_leaves_out_is_noted(sweep, run_cli, draw):
    state_log = sweep / 'a.sklog.npz'
    for verb in ('ls', 'check'):
        [row] = json.loads(run_cli(verb, state_log, *PEAK, '--json').out)
        assert any(note.startswith('peak: ') and 'frames' in note for note in row['notes'])
    assert 'frames' in run_cli('ls', state_log, *PEAK).out
    assert 'frames' in run_cli('ls', state_log, *PEAK, '--csv').out
    assert 'frames' in draw(state_log, '--metric', 'size=abs(q)')[0].err
    assert 'note' not in run_cli('ls', sweep / 'b.lac', *PEAK).out.splitlines()[-1]


def test_json_has_null_and_the_cause_where_a_metric_is_missing(sweep, run_cli):
    rows = json.loads(run_cli('ls', sweep, *PEAK, '--json').out)
    assert [row['metrics']['peak'] for row in rows] == [2, 4, 8, None, None]
    assert [list(row['missing']) for row in rows] == [[], [], [], ['peak'], ['peak']]


def test_csv_has_a_column_for_each_label_and_metric_and_no_formula(sweep, run_cli):
    said = run_cli('ls', sweep, *PEAK, '--metric', 'size=-last(q.elbow)', '--csv')
    table = pd.read_csv(io.StringIO(said.out))
    np.testing.assert_array_equal(table['labels.speed'], [1, 2, 2, 3, np.nan])
    np.testing.assert_array_equal(table['peak'], [2, 4, 8, np.nan, np.nan])
    np.testing.assert_array_equal(table['metrics.size'], [-1, -2, -4, np.nan, np.nan])
    assert table['missing'].notna().tolist() == [False, False, False, True, True]
    assert table['labels.note'][0] == "'=1+1"


def test_list_recordings_has_a_column_for_each_metric(sweep):
    table = list_recordings(sweep, metrics={'peak': 'max(tau.elbow)'})
    np.testing.assert_array_equal(table['peak'], [2, 4, 8, np.nan, np.nan])
    assert 'tau.elbow' in table['missing'][3]['peak']


@pytest.mark.slow
def test_jobs_give_the_same_verdicts(sweep, good, run_cli):
    words = 'check', sweep, *PEAK, *NO_WORSE, '--baseline', good, '--json'
    assert run_cli(*words, '--jobs', 2) == run_cli(*words)


def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not(sweep, run_cli, monkeypatch):
    piped = run_cli('ls', sweep, *PEAK)
    monkeypatch.setattr(sys.stderr, 'isatty', lambda: True)
    shown = run_cli('ls', sweep, *PEAK)
    assert shown.out == piped.out
    assert '5/5' in shown.err
    assert not piped.err


def test_each_assertion_has_its_value_whether_it_holds_or_not(sweep, run_cli):
    flags = '--assert', 'peak < 5', '--assert', 'tau.elbow < 5', '--json'
    said = run_cli('check', sweep, *PEAK, *flags)
    runs = {run['path'].rpartition('/')[2]: run for run in json.loads(said.out)}
    assert said.code == 1
    assert [name for name, run in runs.items() if run['ok']] == ['a.lac', 'a.sklog.npz', 'b.lac']
    found = {
        name: [(own['ok'], own['value'], own['bound'], own['time']) for own in run['assertions']]
        for name, run in runs.items()
    }
    assert found['b.lac'] == [(True, 4, 5, None), (True, 4, 5, 0.5)]
    assert found['c.lac'] == [(False, 8, 5, None), (False, 8, 5, 0.5)]
    assert found['d.lac'] == found['e.lac'] == [(False, None, None, None)] * 2
    assert 'tau.elbow' in runs['d.lac']['assertions'][0]['missing']


def test_a_missing_metric_fails_a_gate_with_no_assertion(sweep, run_cli):
    assert run_cli('check', sweep / 'd.lac').code == 0
    assert run_cli('check', sweep / 'd.lac', *PEAK).code == 1
    assert run_cli('check', sweep / 'c.lac', *PEAK).code == 0


def test_a_metric_hides_a_name_of_the_messages_only_outside_a_reduction(sweep, run_cli):
    flags = '--metric', 'tau=1 + min(tau)', '--assert', '2 * tau == 4 and max(tau) == 2'
    assert run_cli('check', sweep / 'a.lac', *flags).code == 0


def test_the_state_log_beside_a_bag_is_not_failed_for_what_only_the_bag_holds(tmp_path, run_cli):
    record_run(tmp_path, 'run', 1, ('mcap', 'sklog'))
    said = run_cli('check', tmp_path, '--metric', 'stamp=max(joint_states.header.stamp.sec)')
    assert said.code == 0
    assert 'checked in run.mcap' in said.out


def test_the_junit_file_has_a_case_with_its_value_for_each_assertion(sweep, run_cli, tmp_path):
    path = tmp_path / 'results' / 'sweep.xml'
    words = 'check', sweep, *PEAK, '--assert', 'peak < 5', '--junit-xml', path
    assert run_cli(*words).code == 1
    root = ElementTree.parse(path).getroot()
    cases = root.findall(".//testcase[@name='peak < 5']")
    values = [case.find("properties/property[@name='value']") for case in cases]
    assert [own.get('value') for own in values[:3]] == ['2.0', '4.0', '8.0']
    assert [case.find('failure') is not None for case in cases] == [False] * 2 + [True] * 3
    assert root.get('tests') == '16'
    assert root.get('failures') == '6'
    assert 'not overwritten' in run_cli(*words).err
    assert not run_cli(*words, '--force').err


def test_the_junit_file_is_well_formed_whatever_the_names(sweep, run_cli, tmp_path):
    shutil.copy(sweep / 'b.lac', tmp_path / '<\x1b&">.lac')
    assert run_cli('check', tmp_path, '--junit-xml', tmp_path / 'out.xml').code == 0
    assert ElementTree.parse(tmp_path / 'out.xml').getroot()[0].get('name').endswith('&">.lac')


def test_a_run_is_compared_with_the_median_of_the_good_runs_like_it(sweep, good, run_cli):
    files = [sweep / f'{name}.lac' for name in 'abcd']
    said = run_cli('check', *files, *PEAK, *NO_WORSE, '--baseline', good, '--json')
    outcomes = [run['assertions'][0] for run in json.loads(said.out)]
    assert [own['ok'] for own in outcomes] == [True, True, False, False]
    assert [own['bound'] for own in outcomes[:3]] == pytest.approx([2.2, 4.4, 4.4])
    assert outcomes[2]['baseline'] == {'peak': 4}
    assert 'no good run has labels.speed=3' in outcomes[3]['missing']


def test_by_chooses_which_good_runs_are_alike(sweep, good, run_cli):
    def baseline(*by):
        flags = *PEAK, *NO_WORSE, '--baseline', good, '--json', '--by', *by
        [run] = json.loads(run_cli('check', sweep / 'b.lac', *flags).out)
        return run['assertions'][0]['baseline']['peak']

    assert baseline() == 3.5
    assert baseline('labels.speed > 1') == 4


def test_a_good_run_that_lacks_the_metric_is_named_and_never_counts_as_0(sweep, run_cli):
    flags = *PEAK, *NO_WORSE, '--baseline', sweep, '--json', '--by'
    said = run_cli('check', sweep / 'b.lac', *flags)
    assert json.loads(said.out)[0]['assertions'][0]['baseline'] == {'peak': 4}
    assert said.code == 0
    assert 'd.lac' in said.err
    assert 'e.lac' in said.err


def test_a_negative_baseline_keeps_its_sign_under_a_power(sweep, run_cli):
    flags = '--metric', 'low=-max(tau)', '--assert', 'baseline.low ** 2 == 16'
    assert run_cli('check', sweep / 'b.lac', *flags, '--baseline', sweep / 'b.lac').code == 0


def test_metrics_are_drawn_against_a_label_and_a_missing_one_is_no_value(sweep, draw):
    said, [panel] = draw(sweep, *PEAK, '--by', 'labels.speed')
    assert points(panel, 'runs') == [[[1, 2], [2, 4], [2, 8]]]
    np.testing.assert_array_equal(points(panel, 'middle'), [[[1, 2], [2, 6], [3, np.nan]]])
    assert [x for x, _ in points(panel, 'missing')[0]] == [3]
    assert 'd.lac' in said.err
    assert 'e.lac' in said.err


def test_a_run_that_was_cut_off_is_named_in_a_plot_and_is_no_good_run(
    sweep, draw, run_cli, tmp_path
):
    whole = (sweep / 'b.lac').read_bytes()
    (tmp_path / 'cut.lac').write_bytes(whole[: len(whole) * 9 // 10])
    said, _ = draw(tmp_path, *PEAK)
    assert said.code == 0
    assert 'in spite of problems' in said.err
    said = run_cli('check', sweep / 'b.lac', *PEAK, *NO_WORSE, '--baseline', tmp_path)
    assert said.code == 1
    assert 'incomplete or unreadable' in said.err


def test_a_second_setting_gives_a_colour_for_each_value(sweep, draw):
    _, [panel] = draw(sweep, *PEAK, '--by', 'labels.speed', 'max(q) > 3')
    assert points(panel, 'runs') == [[[1, 2], [2, 4]], [[2, 8]]]


@pytest.mark.parametrize(
    'flags', [('--channels', 'tau:e*'), ('--channels', 'q.elbow'), ('--metric', 'a=abs(q.elbow)')]
)
def test_the_runs_of_a_folder_are_overlaid(sweep, draw, flags):
    said, [panel] = draw(sweep, *flags)
    assert [line[-1] for line in points(panel, 'run')] == [[1, 1], [1, 2], [1, 4]]
    legend = [text.get_text() for text in panel.get_legend().get_texts()]
    assert legend == ['a.lac', 'b.lac', 'c.lac', 'missing in 2 runs']
    assert 'd.lac' in said.err


def test_a_series_of_one_run_is_drawn_from_its_prefix(sweep, draw):
    _, [panel] = draw(sweep / 'b', '--metric', 'twice=2 * q.elbow')
    assert [line[-1] for line in points(panel, 'run')] == [[1, 4]]


@pytest.mark.slow
def test_many_values_of_a_setting_get_a_colour_bar(sweep, draw, monkeypatch):
    monkeypatch.setattr('skelarm_recording.analysis.sweeps.scales._MAX_LEGEND_ENTRIES', 2)
    _, [panel, bar] = draw(sweep, '--channels', 'q.elbow', '--by', 'max(tau)', '--end', 0.5)
    assert bar.get_ylim() == (2, 8)
    assert panel.get_xlim()[1] == 0.5


@pytest.mark.parametrize(
    ('words', 'cause'),
    [
        ('ls --metric peak=tau.elbow', 'write max(tau.elbow)'),
        ('ls --metric peak=max(tau', 'does not parse'),
        ('ls --metric peak="max(tau)"', 'take off its quotes'),
        ('check --assert "max(tau)<1"', 'take off its quotes'),
        ('ls --metric a=max(q) --where a<baseline.a', 'only to check'),
        ('ls --metric peak=', 'NAME=EXPRESSION'),
        ('ls --metric a=max(q) --metric a=min(q)', 'two metrics are named a'),
        ('check --metric a=max(q) --assert a<baseline.a', 'need --baseline'),
        ('check --metric a=max(q) --assert a<baseline.b --baseline GOOD', 'b is not among'),
        ('check --metric a=max(q) --baseline GOOD', 'an assertion that compares it'),
        ('check --metric a=max(q) --assert a<baseline.a --baseline EMPTY', 'holds no recording'),
        ('check --metric a=max(q) --assert a<baseline.a --baseline GOOD --by labels.x', '--by'),
        ('check --junit-xml EMPTY --force', 'is a folder'),
        ('plot', '--metric or --channels'),
        ('plot --metric max(q) --by speed', 'labels.speed'),
        ('plot --metric max(q) --by labels.sped', 'no run has labels.sped'),
        ('plot --metric max(imu.x)', 'imu.x matches no topic'),
        ('plot --metric labels.robot', 'is text'),
        ('plot --metric max(q) --end 1', 'the whole run'),
        ('plot --channels q.elbow --start 5', 'no run has q.elbow'),
        ('plot --channels q.elbow --tf a:b', '--tf is for'),
    ],
)
def test_a_mistake_is_named_once(sweep, good, run_cli, tmp_path, words, cause):
    verb, *flags = [{'GOOD': good, 'EMPTY': tmp_path}.get(word, word) for word in words.split()]
    if verb == 'plot':
        pytest.importorskip('matplotlib')
        flags += ['-o', tmp_path / 'out.png']
    said = run_cli(verb, sweep, *flags)
    assert said.code == 1
    assert said.out == ''
    assert cause in said.err
    assert len(said.err.splitlines()) == 1
    assert not any(tmp_path.iterdir())
