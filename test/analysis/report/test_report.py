"""The findings of a run, the times of its losses, and the page that shows them."""

import math
import re

import numpy as np
import pytest
from bs4 import BeautifulSoup
from support.browser import Page, chromium, why_no_browser
from support.harness import Harness, health, image, joints, noise, ns

from skelarm_recording import open_recording
from skelarm_recording.analysis.findings.columns import RunColumns
from skelarm_recording.analysis.findings.search import find
from skelarm_recording.analysis.report.page import MAX_MOMENTS, MAX_ROWS, report_page
from skelarm_recording.recording.loss_spans import MAX_LOSS_SPANS, with_loss
from skelarm_recording.sampling.habits import gaps_in

URDF = """<robot name="r"><link name="a"/><link name="b"/>
<joint name="elbow" type="revolute"><parent link="a"/><child link="b"/>
<limit lower="-1" upper="1" velocity="2" effort="10"/></joint></robot>"""
MARKUP = '</td><script>document.title = "run"</script><img src="x">\x1b'


def record(folder, name, is_bad):
    """Each fault of the bad run has its own time. The spike is between two frames."""
    harness = Harness(
        folder, output=str(folder / name), rate=50, formats=('lac', 'sklog', 'mcap')
    ).at(1)
    harness.send('/robot_description', {'data': URDF})
    harness.recorder.note_parameters('/arm', {'gain': 1 + is_bad, 'same': 'x'}, None, True)
    for step in range(1001):
        angle = 0.5 * math.sin(step / 100)
        effort = -12.5 if is_bad and step == 201 else 5
        harness.at(1 + step / 100).send('/joint_commands', joints({'elbow': angle}))
        is_stuck = is_bad and 700 <= step <= 750
        harness.send('/joint_states', joints({'elbow': angle - 0.3 * is_stuck}, effort=[effort]))
        if not (is_bad and 400 < step < 490):
            harness.send('/imu')
        if step % (100 if is_bad else 50) == 0:
            harness.send('/camera/image_raw', image(noise(step)))
        if is_bad and step in (300, 310, 320):
            harness.send('/rosout', {'level': 40, 'name': 'arm', 'msg': f'{MARKUP} at {step}'})
        if is_bad and step == 100:
            harness.recorder.mark(MARKUP)()
        if step in (599, 600):
            harness.deliver({'/imu': {'lost': 1101 * (is_bad and step == 600)}})
    harness.recorder.stop()()


@pytest.fixture(scope='module')
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp('runs')
    record(folder, 'good', False)
    record(folder, 'bad', True)
    return folder


def found_in(path):
    with open_recording(path) as run:
        return find(run)


def timed(path, kind=None):
    items = [each for each in found_in(path).items if kind in (None, each.kind)]
    return [(each.kind, round(each.time, 3), round(each.end, 3)) for each in items]


@pytest.mark.parametrize('name', ['bad.lac', 'bad.mcap'])
def test_each_fault_is_found_at_its_time_with_its_channels(runs, name):
    assert timed(runs / name) == [
        ('mark', 1, 1),
        ('limit', 2.01, 2.01),
        ('error', 3, 3.2),
        ('gap', 4, 4.9),
        ('loss', 5.99, 6),
        ('tracking', 7, 7.5),
    ]
    _, limit, error, gap, loss, tracking = found_in(runs / name).items
    assert limit.channels == ('tau.elbow',)
    assert limit.limits == (-10, 10)
    assert 'the first of 3' in error.text
    assert '1,101 messages of /imu' in loss.text
    assert 'imu.angular_velocity.x' in gap.channels
    assert tracking.channels == ('q.elbow',)
    assert tracking.reference == 'joint_commands.position.elbow'


def test_a_state_log_shows_what_its_frames_have_and_says_what_it_lacks(runs):
    found = found_in(runs / 'bad.sklog.npz')
    assert [each.kind for each in found.items] == ['mark', 'gap', 'loss', 'tracking']
    assert not found.is_checked('error')
    assert any('only its frames' in c.text and not c.is_checked for c in found.coverage)


def test_what_was_not_checked_is_never_counted_as_none(runs, tmp_path, run_cli):
    assert found_in(runs / 'good.lac').items == []
    (tmp_path / 'log.csv').write_text(
        'time,x\n' + ''.join(f'{t / 10},1\n' for t in (*range(20), 40))
    )
    out = run_cli('report', tmp_path / 'log.csv', '-o', tmp_path / 'r.html').out
    for kind in ('errors', 'limits exceeded', 'losses', 'tracking errors'):
        assert f'{kind}: not checked' in out
    assert 'a silence of 2.100 s in the frames' in (tmp_path / 'r.html').read_text('utf-8')


def test_the_lag_of_a_sound_servo_is_no_tracking_error(demo_run):
    with open_recording(demo_run / 'run.lac') as run:
        assert np.abs(run.channel('q') - run.channel('joint_targets.position')).max() > 0.2
        found = find(run)
    assert found.is_checked('tracking')
    assert found.items == []


def test_bursts_and_publishers_that_send_together_are_no_gaps():
    assert gaps_in(np.add.outer(np.arange(10), np.arange(30) / 1000).ravel()) is None
    assert not gaps_in(np.add.outer(np.arange(10), np.arange(3) / 1000).ravel())


@pytest.mark.slow
def test_a_trim_keeps_the_losses_within_it_on_its_own_axis(runs, tmp_path, run_cli):
    for name, flags in (('late', ('--start', 5)), ('early', ('--end', 5))):
        assert run_cli('convert', runs / 'bad.lac', tmp_path / f'{name}.lac', *flags).code == 0
    assert timed(tmp_path / 'late.lac', 'loss') == [('loss', 0.99, 1)]
    assert timed(tmp_path / 'early.lac', 'loss') == []
    with open_recording(tmp_path / 'late.lac') as late:
        assert health(late, '/imu')['lost'] == 1101


def test_losses_follow_the_axis_of_parts_that_are_joined_across_a_jump(tmp_path):
    harness = Harness(tmp_path)
    for start in (100, 1):
        harness.move(start, start + 2).settle().move(start + 2, start + 2.01)
        harness.deliver({'/joint_states': {'dropped': start}})
        harness.move(start + 2.01, start + 3).settle()
    harness.recorder.stop()()
    first, second = (each for each in found_in(tmp_path / 'run').items if each.kind == 'loss')
    assert first.text.startswith('100 ')
    assert second.text.startswith('1 ')
    assert (first.end, second.end) == pytest.approx((2, 5), abs=0.021)


def test_spans_of_loss_are_bounded_and_keep_their_sum():
    spans = []
    for time in range(0, 3000, 3):
        new = {'kind': 'lost', 'count': 2, 'start_ns': ns(time), 'end_ns': ns(time + 0.1)}
        spans = with_loss(spans, new)
    assert len(spans) == MAX_LOSS_SPANS
    assert sum(span['count'] for span in spans) == 2000
    assert spans[0]['start_ns'] == 0
    assert spans[-1]['end_ns'] == ns(2997.1)


@pytest.mark.parametrize('stored', [None, 'text', [{'kind': 'lost', 'count': 'x'}]])
def test_a_loss_with_no_stored_time_is_still_found(runs, stored):
    with open_recording(runs / 'bad.lac') as run:
        health(run, '/imu')['losses'] = stored
        first = find(run).items[0]
    assert math.isnan(first.time)
    assert re.match('1,101 .* does not say when', first.text)


def test_a_spike_of_one_message_is_in_the_values_of_any_window(runs):
    with open_recording(runs / 'bad.lac') as run:
        assert run.channel('tau').min() == 5
        for window in ((0, 3600), (2, 2.1)):
            assert (
                RunColumns(run).envelopes(['tau.elbow'], *window, 480)['tau.elbow'].low.min()
                == -12.5
            )


@pytest.mark.slow
def test_compare_lists_what_differs_and_nothing_else(runs, tmp_path, run_cli):
    def changes(name):
        words = runs / name, '-o', tmp_path / 'r.html', '--compare', runs / 'good.lac', '--force'
        assert run_cli('report', *words).code == 0
        page = BeautifulSoup((tmp_path / 'r.html').read_text('utf-8'), 'html.parser')
        return {
            row.td.text: [c.text for c in row][1:] for row in page.select('.changes tr:has(td)')
        }

    differing = changes('bad.lac')
    assert differing.pop('/arm gain') == ['2', '1']
    assert differing.pop('/rosout') == ['rcl_interfaces/msg/Log', '(absent)']
    assert differing.pop('/camera/image_raw') == ['1 Hz', '2 Hz']
    assert differing.pop('tau.elbow')[0].startswith('-12.5 to 5')
    assert list(differing) == ['q.elbow']
    assert 'near 7.' in differing['q.elbow'][0]
    assert changes('good.lac') == {}


@pytest.mark.slow
def test_an_hour_of_errors_gives_a_small_page_that_says_what_it_leaves_out(tmp_path):
    harness = Harness(tmp_path, rate=1, max_clock_jump=10)
    for step in range(3600):
        harness.at(1 + step).send('/joint_states', joints({'a': math.sin(step)}))
        harness.send('/rosout', {'level': 40, 'name': f'node{step}', 'msg': 'x' * 2000})
    harness.recorder.mark('the last thing')()
    with harness.save() as run:
        text = report_page(run, find(run))
    page = BeautifulSoup(text, 'html.parser')
    assert len(page.select('.findings tr')) == 1 + MAX_ROWS
    assert len(page.select('section')) == MAX_MOMENTS
    assert len(text) < 400_000
    assert 'leaves out 3,401 errors' in text
    assert 'the last thing' in page('section')[-1].text


@pytest.mark.parametrize(
    ('flags', 'cause'),
    [
        (('-o', 'r.html'), 'give --force'),
        (('-o', 'r.lac', '--force'), 'must be an .html file'),
        (('-o', 'n.html', '--compare', 'absent.lac'), 'absent.lac'),
        (('-o', 'n.html', '--robot-file', 'absent.urdf'), 'absent.urdf'),
        (('-o', 'n.html', '--command-topic', 'nope'), 'it has /joint_commands'),
        (('-o', 'n.html', '--tracking-tolerance', 'nan'), 'above 0'),
    ],
)
def test_bad_input_is_named_and_writes_nothing(runs, tmp_path, monkeypatch, run_cli, flags, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / 'r.html').write_text('mine')
    code, _, err = run_cli('report', runs / 'bad.lac', *flags)
    assert code == 1
    assert cause in err
    assert [path.read_text() for path in tmp_path.iterdir()] == ['mine']


@pytest.mark.slow
@pytest.mark.skipif(bool(why_no_browser()), reason=why_no_browser())
def test_a_browser_shows_text_as_text_and_the_spike_beyond_its_limit(runs, tmp_path, run_cli):
    assert run_cli('report', runs / 'bad.lac', '-o', tmp_path / 'r.html').code == 0
    with chromium() as driver:
        page = Page(driver)
        page.open((tmp_path / 'r.html').as_uri(), drawn=False)
        assert driver.title == 'Report of bad.lac'
        assert page.texts('script') == []
        assert page.texts('.findings td')[2] == MARKUP.replace('\x1b', r'\x1b')
        assert driver.execute_script('return [...document.images].every((i) => i.naturalWidth)')
        page.click('.findings tr:nth-child(3) a')
        assert page.texts(':target h3') == ['At 2.010 s']
        assert page.texts(':target img')
        line, limit = (page.find(f':target svg {s}').rect for s in ('path', '[stroke="#dc2626"]'))
        assert line['y'] < limit['y'] < line['y'] + line['height']
        assert page.errors() == []


@pytest.mark.parametrize('messages', [0, 1])
def test_a_run_with_next_to_nothing_has_a_page(tmp_path, run_cli, runs, messages):
    harness = Harness(tmp_path).at(1)
    for _ in range(messages):
        harness.send('/joint_commands', joints({'elbow': math.nan}))
    harness.recorder.stop()()
    words = tmp_path / 'run.lac', '-o', tmp_path / 'r.html', '--compare', runs / 'good.lac'
    code, out, _ = run_cli('report', *words)
    assert code == 0
    assert 'gaps: not checked' in out
    assert 'tracking errors: not checked' in out
    assert 'values were not compared' in (tmp_path / 'r.html').read_text('utf-8')
