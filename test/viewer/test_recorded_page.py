"""Findings, logs, messages, the address, comparing and folders, in a real browser."""

import contextlib
import re
import sys
from urllib.parse import urlsplit

import numpy as np
import pytest
from support.faulty_run import MARKUP, record_faults
from support.harness import Harness, image, joints
from support.plotted import lift_run, make_run
from support.processes import Process

from skelarm_recording import open_recording
from skelarm_recording.plots import serve
from skelarm_recording.viewer.scene import unavailable

pytest.importorskip('aiohttp')

BLUE = (37, 99, 235)
DARK_BLUE = (23, 61, 146)
GREY = (148, 163, 184)
AMBER = (180, 83, 9)
RIGHT_ARROW = '\ue014'
FAULTS = [
    f'{time} s \N{MIDDLE DOT} {kind}'
    for time, kind in (
        ('1.000', 'mark'),
        ('3.000', 'error'),
        ('4.000', 'gap'),
        ('10.000', 'loss'),
        ('12.310', 'limit'),
    )
]


@pytest.fixture(scope='module')
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp('runs')
    record_faults(folder)
    record_faults(folder, 'good', False, labels=('success=true',))
    return folder


@pytest.fixture
def show(page):
    """Open a run or a path in the page, with no scene, which is slow without a GPU."""
    with contextlib.ExitStack() as stack:

        def show(run, view='', compare=None):
            run, compare = (
                stack.enter_context(open_recording(own)) if hasattr(own, 'name') else own
                for own in (run, compare)
            )
            viewer = stack.enter_context(serve(run, compare=compare, port=0))
            page.open(f'{viewer.url}#scene=closed&{view}')

        yield show
        page.driver.get('about:blank')


@pytest.mark.parametrize('name', ['bad.lac', 'bad.mcap'])
def test_findings_are_named_on_opening_and_a_click_goes_to_one(page, show, runs, name):
    show(runs / name, 'c=accel_x')
    assert page.findings() == FAULTS
    assert page.texts('#count') == ['5 findings']
    assert 'tau.elbow is -12.5' in page.texts('.finding .what')[-1]
    page.click('#ticks button:last-child')
    page.wait(lambda: page.values() == {'elbow': '-12.500'})
    assert page.time() == 12.31
    assert page.texts('.panel h2') == ['Joint torques (Nm)']
    assert page.view() == [pytest.approx(10.31), pytest.approx(14.31), pytest.approx(401, abs=2)]


def test_a_loss_and_a_short_hole_are_timed_and_marked_on_the_plot(page, show, runs):
    show(runs / 'bad.lac')
    page.click_text('.finding', '1,101 messages of /imu')
    page.wait(lambda: page.view()[0] == 8 and 'imu' in page.texts('.panel h2')[0])
    assert page.painted(AMBER, 0, 0.1).mean() == pytest.approx(10, abs=0.03)
    page.click_text('.finding', 'a silence of 0.900 s in /imu')
    page.wait(lambda: page.view()[0] == 2)
    drawn = page.painted(GREY, 0.99)
    assert drawn[[0, -1]] == pytest.approx([4, 4.9], abs=0.05)


def test_a_gap_has_the_times_of_the_page_in_parts_and_in_a_trimmed_run(
    page, show, tmp_path, run_cli
):
    harness = Harness(tmp_path, output=str(tmp_path / 'parts' / 'run'), rate=50, formats=('lac',))
    harness.move(1, 6)
    harness.recorder.split()()
    harness.move(6, 8)
    harness.move(10, 12)
    harness.recorder.stop()()
    assert run_cli('convert', tmp_path / 'parts', tmp_path / 'cut.lac', '--start', 3).code == 0
    later = tmp_path / 'parts' / 'run-part2.lac'  # It has the last 0.16 s before the split too.
    for path, start in ((tmp_path / 'parts', 6.99), (later, 2.15), (tmp_path / 'cut.lac', 3.99)):
        show(path, 'c=a')
        (gap,) = page.findings()
        assert float(gap.split()[0]) == pytest.approx(start, abs=0.03)
        assert page.painted(GREY, 0.99)[-1] == pytest.approx(start + 2, abs=0.1)
        told = re.search(r'from ([\d.]+) s', page.texts('#health li')[0])[1]
        assert float(told) == pytest.approx(start, abs=0.03)


def test_the_view_is_in_the_address(page, show, runs):
    show(runs / 'bad.lac')
    page.search('torques elbow')
    page.drag(0.2, 0.6)
    page.point(0.5).click().perform()
    page.click('#health > summary')
    page.click('#messages > summary')
    page.click('#topic option:last-child')
    page.wait(lambda: 'topic=/scan' in page.driver.current_url)
    before = page.view(), page.time(), page.texts('.panel h2')
    page.driver.refresh()
    page.wait(lambda: page.view()[2] and page.texts('#message-time')[0])
    assert (page.view(), page.time(), page.texts('.panel h2')) == (
        pytest.approx(before[0], abs=1e-5),
        *before[1:],
    )
    assert page.texts('#health table') == []
    assert 'ranges [600]' in page.texts('#fields')[0]


def test_logs_follow_the_cursor_are_filtered_and_stay_text(page, show, runs):
    show(runs / 'bad.lac', 't=7.5')
    page.wait(lambda: page.texts('.line.current span')[-1:] == ['step 700'])
    page.find('#log-text').send_keys('PLANNER 900')
    page.wait(lambda: page.texts('.line span:last-child') == ['step 900'])
    page.click('.line')
    page.wait(lambda: page.time() == 9)
    page.find('#log-text').send_keys('\b' * 11, 'error')
    page.wait(lambda: page.texts('.line span:nth-child(2)') == ['ERROR'])
    page.find('#log-text').send_keys('\b' * 5)
    page.click_text('#level option', 'ERROR')
    page.wait(lambda: page.texts('.line span:last-child') == ['slipped', MARKUP])
    assert not page.driver.find_elements('css selector', 'img')


def test_any_number_of_the_message_at_the_cursor_is_plotted(page, show, runs):
    show(runs / 'bad.lac', 't=7.5&messages=open&topic=/scan&cameras=closed&c=elbow')
    page.click_text('#fields summary', 'ranges [600]')
    page.click_text('#fields summary', '500 to 599')
    page.click_text('#fields button', '547')
    page.wait(lambda: page.values().get('ranges.540') == '547')
    assert page.view() == [0, 15, 16]
    assert page.texts('#message-time') == ['7.000 s']


def test_a_longer_faster_second_run_is_whole_and_told_apart_from_noise(page, show):
    random = np.random.default_rng(0)
    fast = random.normal(0, 0.1, 20_000)
    fast[15_000:15_014] = 5
    first = make_run(np.arange(500) / 50, {'a': random.normal(0, 0.1, 500)})
    show(first, compare=make_run(100 + np.arange(20_000) / 1000, {'a': fast}))
    assert page.view()[:2] == [0, pytest.approx(19.999)]
    assert page.painted(DARK_BLUE, 0, 0.3).mean() == pytest.approx(15, abs=0.1)
    assert page.painted(DARK_BLUE).max() > 19.8
    assert 9 < page.painted(BLUE).max() < 10.1


def test_each_line_of_a_second_run_has_its_channels_hue_and_its_limit_marks(page, show, runs):
    show(runs / 'good.lac', 'c=tau:elbow', runs / 'bad.lac')
    assert page.painted((220, 38, 38), 0.7).mean() == pytest.approx(12.31, abs=0.1)
    times = np.arange(99)
    first, second = (make_run(times, {'a': np.tile([0, 10], (99, 1)) + up}) for up in (0, 3))
    show(first, compare=second)
    assert len(page.painted(DARK_BLUE, 0.6, 0.85)) > 200
    assert len(page.painted((139, 86, 0), 0, 0.2)) > 200  # A dark amber.


def test_a_second_run_has_its_own_findings_and_health(page, show, runs):
    show(runs / 'good.lac', compare=runs / 'bad.lac')
    assert page.findings() == FAULTS
    assert all(text.startswith('bad.lac: ') for text in page.texts('.finding .what'))
    assert page.texts('#health h2, #health li') == [
        'good.lac',
        'bad.lac',
        '/imu: 1101 messages lost by the middleware',
        '/imu went silent from 4.00 s to 4.90 s',
    ]


def test_a_tab_starts_afresh_when_the_viewer_restarts_on_another_file(page):
    with serve(make_run([0, 1], {'old': [1, 1]}), port=0) as viewer:
        page.open(viewer.url + '#c=old&t=1')
    page.wait(lambda: 'does not answer' in page.texts('#status')[0])
    with serve(make_run([0, 5], {'new': [2, 2]}), port=urlsplit(viewer.url).port):
        page.wait(lambda: page.values() == {'new': '2'})
        assert page.view()[:2] == [0, 5]
        assert page.time() == 0
        assert page.texts('#status') == ['']


def test_depth_has_one_scale_and_the_distance_under_the_pointer(page, show, tmp_path):
    harness = Harness(tmp_path, rate=10, formats=('lac',))
    for second, millimetres in enumerate((4000, 2000, 600)):
        wall = np.full((48, 64), millimetres, np.uint16)
        wall[0, 0] = 65535
        harness.move(1 + second, 2 + second, 10)
        harness.send('/depth/image_raw', image(wall, '16UC1'))
    harness.recorder.stop()()
    show(tmp_path / 'run.lac', 't=1')
    page.wait(lambda: page.texts('.taken') == ['0.900 s'])
    assert page.pixels('figure canvas')[24, 32, 0] == 255
    assert page.texts('.scale')[0].split() == ['0', 'm', '4', 'm']
    page.find('#scrub').send_keys('\ue010')  # End.
    page.wait(lambda: page.texts('.taken') == ['2.900 s'])
    assert page.pixels('figure canvas')[24, 32, 0] == pytest.approx(255 * 0.6 / 4, abs=2)
    page.actions().move_to_element(page.find('figure canvas')).perform()
    page.wait(lambda: page.texts('.depth') == ['0.6000 m'])


@pytest.mark.parametrize('wobble', [1e-5, 1e-8])
def test_the_labels_of_a_nearly_still_joint_differ(page, show, wobble):
    show(make_run(np.arange(99), {'a': -1.37 + wobble * np.sin(np.arange(99))}))
    labels = page.find('.panel').get_attribute('data-labels').split()
    base = float(page.texts('.base')[0].removeprefix('axis from ') or 0)
    assert len(set(labels)) == len(labels) > 2
    assert [base + float(label) for label in labels] == pytest.approx(
        [-1.37] * len(labels), abs=1.2 * wobble
    )


def test_keys_work_after_a_tick_and_after_a_search(page, show):
    show(lift_run(), 't=5')
    page.click('#none')
    page.click('#tree label')
    page.press(' ')
    page.wait(lambda: page.time() > 5)
    page.press(' ')
    page.wait(lambda: page.texts('#play') == ['Play'])
    assert page.find('#tree label input').is_selected()
    paused = page.time()
    page.search('elbow')
    page.press(RIGHT_ARROW)
    assert page.time() == pytest.approx(paused + 0.01, abs=0.0011)
    for key, width in (('+', 50), ('+', 25), ('-', 50)):
        page.press(key)
        page.wait(lambda: np.diff(page.view()[:2]) == pytest.approx(width, abs=0.1))  # noqa: B023


def test_the_first_view_of_the_demo_has_a_picture_and_values(page, show, demo_run):
    show(demo_run / 'run.lac')
    page.wait(lambda: page.pixels('figure canvas')[..., :3].any())
    page.wait(lambda: all(text[-1:].isdigit() for text in page.values().values()))


def test_channels_with_no_values_are_not_plotted_unasked_and_say_so(page, show, tmp_path):
    harness = Harness(tmp_path, rate=10, formats=('mcap',))
    for step in range(20):
        harness.at(1 + step / 10).send('/joint_states', joints({'elbow': step}))
    harness.recorder.stop()()
    show(tmp_path / 'run.mcap')
    page.wait(
        lambda: not {'Joint torques', 'Joint velocities'} & set(map(group, page.texts('h2')))
    )
    assert page.texts('.remark') == []
    page.search('torques')
    page.wait(lambda: page.texts('.remark') == ['No values in view.'])
    page.find('#search').send_keys('zzz\n')
    assert page.texts('#unmatched') == ['No channel matches.']
    assert len(page.texts('.panel')) == 1


def group(heading):
    return heading.partition(' (')[0]


def test_a_folder_lists_its_runs_to_open_one_or_compare_two(page, runs, tmp_path):
    command = [sys.executable, '-m', 'skelarm_recording', 'view', runs, '--port', 0]
    viewer = Process(command, tmp_path / 'log')
    try:
        viewer.wait_for('Ctrl-C')
        page.open(re.search(r'http\S+', viewer.output)[0], drawn=False)
        assert page.wait(lambda: page.texts('#runs a')) == ['bad.lac', 'good.lac']
        assert page.texts('td:nth-child(6)') == ['3 problems (1 error logged)', 'none noted']
        assert page.texts('td:nth-child(8)') == ['', 'success=true']
        page.click('#runs a')
        page.wait(lambda: page.texts('#count'))
        assert page.findings() == FAULTS
        scene = '#scene [data-state=lacking]' if unavailable() else '#scene-panel[data-time]'
        page.wait(lambda: page.texts(scene))
        page.click('#back')
        page.wait(lambda: page.texts('#runs a'))
        page.click('[aria-label="Compare good.lac"]')
        page.click('[aria-label="Compare bad.lac"]')
        page.click('#compare')
        page.wait(lambda: page.texts('h1, #reference') == ['good.lac', 'bad.lac'])
        page.open(page.driver.current_url.replace('good.lac', '../x.lac'), drawn=False)
        page.wait(lambda: page.texts('#status') == ["the folder has no run '../x.lac'"])
        assert all('400' in error for error in page.errors() if 'net::ERR_' not in error)
    finally:
        viewer.end_group()
