"""The page in a real browser."""

import threading
from urllib.parse import urlsplit

import numpy as np
import pytest
from support.plotted import lift_run, make_run

from skelarm_recording import FormatError, open_recording
from skelarm_recording.plots import PlayRecorder, serve
from skelarm_recording.recording.streams import LoadedCamera
from skelarm_recording.sampling.health import TopicHealth
from skelarm_recording.writing.rewriting import save_archive

pytest.importorskip('aiohttp')

BLUE = (0x25, 0x63, 0xEB)
RED = (0xDC, 0x26, 0x26)
GREY = (0x94, 0xA3, 0xB8)
DARK_BLUE = (0x17, 0x3D, 0x92)
TEAL = (0x0F, 0x76, 0x6E)

PAUSE_AT_A_PICTURE = """
const [taken] = arguments;
(function look() {
  if (document.querySelector('figure').dataset.taken < taken) requestAnimationFrame(look);
  else document.getElementById('play').click();
})();
"""


@pytest.fixture
def lift(page):
    with serve(lift_run(), compare=lift_run(80, offset=0.05), port=0) as viewer:
        page.open(viewer.url + '#scene=closed')
        yield page


def test_the_tree_is_searched_and_its_boxes_choose_the_plots(lift):
    assert lift.texts('#tree summary .name') == ['Torso', 'Arms', 'Joint torques', 'battery']
    lift.click('#none')
    assert lift.texts('.panel') == []
    assert lift.texts('#empty') == ['Choose channels to plot.']
    lift.find('#search').send_keys('ELBOW')
    assert lift.texts('#tree label') == ['elbow', 'elbow']
    lift.click('summary input[aria-label="Joint torques"]')
    lift.click('#tree label:not([hidden])')
    assert lift.texts('.panel h2') == ['Arms (rad)', 'Joint torques (Nm)']
    lift.search('arms')
    assert len(lift.texts('.panel')) == 1
    lift.click('#split')
    assert lift.texts('.panel h2') == ['Arms (rad)'] * 2


def test_the_violation_gap_limit_reference_and_mark_are_drawn_where_they_belong(lift):
    lift.search('arms shoulder')
    assert lift.texts('.entry.past .name') == ['shoulder']
    assert lift.painted(RED).mean() == pytest.approx(30, abs=0.5)
    underlined = lift.painted(GREY, 0.99)
    assert underlined[underlined > 55][[0, -1]] == pytest.approx([60, 70], abs=0.6)
    assert lift.painted(GREY, 0.3, 0.4).mean() == pytest.approx(50, abs=0.5)
    lines = lift.painted(BLUE, 0.35, 0.85)
    assert (lines < 59).any()
    assert not ((lines > 61) & (lines < 69)).any()
    limit = lift.painted(BLUE, 0.2, 0.3)
    assert ((limit > 61) & (limit < 69)).any()
    lift.search('torso_lift')
    above = lift.painted(DARK_BLUE, 0.22, 0.29)  # Only the reference rises this far.
    assert 70 < above.max() < 80


def test_one_cursor_reads_every_plot_and_the_camera(lift):
    lift.point(0.4).perform()
    lift.wait(lambda: lift.values()['elbow'].startswith(('3.9', '4.0')))
    voltage, reference = lift.values()['voltage'].split()
    assert float(voltage) == pytest.approx(23.6, abs=0.005)
    assert reference == f'({voltage})'
    assert lift.time() == pytest.approx(40, abs=0.3)
    assert (
        len({each.rect['x'] for each in lift.driver.find_elements('css selector', '.cursor')}) == 1
    )
    taken = int(lift.time())
    lift.wait(lambda: lift.texts('.taken') == [f'{taken}.000 s'])
    assert lift.pixels('figure canvas')[0, 0, 0] == 2 * taken
    lift.point(0.67).perform()
    lift.wait(lambda: lift.texts('.stale .taken') and lift.texts('.value.old'))
    last, age = lift.values()['elbow'].split()[:2]
    assert last == '5.999,'
    assert float(age) == pytest.approx(lift.time() - 59.99, abs=0.06)
    assert lift.texts('#health li') == ['/joint_states was silent for 10 s'] * 2


def test_dragging_zooms_every_plot_down_to_single_samples(lift):
    while (view := lift.view())[1] - view[0] > 0.2:
        spike = (30 - view[0]) / (view[1] - view[0])
        lift.drag(spike - 0.06, spike + 0.06)
    assert view[2] <= 22
    assert lift.view(3) == view
    lift.point((30 - view[0]) / (view[1] - view[0])).click().perform()
    lift.wait(lambda: '1.500 (1.500)' in lift.texts('.value.bad'))
    lift.actions().send_keys('\ue014').perform()  # The right arrow.
    lift.wait(lambda: not lift.texts('.value.bad'))
    lift.point(0.5).double_click().perform()
    lift.wait(lambda: lift.view()[:2] == [0, 99.99])
    lift.click('#zoom-in')
    lift.wait(lambda: lift.view()[1] - lift.view()[0] == pytest.approx(50, abs=0.01))


def test_the_wheel_zooms_with_control_and_pans_with_shift(lift):
    from selenium.webdriver import Keys
    from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

    def wheel(key, amount):
        before, origin = lift.view(), ScrollOrigin.from_element(lift.find('.u-over'))
        lift.actions().key_down(key).scroll_from_origin(origin, 0, amount).key_up(key).perform()
        lift.wait(lambda: lift.view() != before)
        return lift.view()

    start, end, _ = wheel(Keys.CONTROL, -300)
    assert 10 < start < 50 < end < 90
    later, later_end, _ = wheel(Keys.SHIFT, 60)
    assert later > start
    assert later_end - later == pytest.approx(end - start)


def test_a_paused_archive_is_shown_over_its_true_span(page, tmp_path):
    times = np.r_[:20, 70:100] / 10
    save_archive(make_run(times, {'a': times}, rate=10.0), tmp_path / 'run.lac')
    with open_recording(tmp_path / 'run.lac') as run, serve(run, port=0) as viewer:
        page.open(viewer.url)
        page.wait(lambda: page.view()[:2] == [0, 9.9])
        page.wait(lambda: page.texts('#about') == ['9.9 s, 50 frames'])
        assert page.painted(GREY, 0.99)[[0, -1]] == pytest.approx([1.9, 7], abs=0.1)


def test_play_pause_and_scrubbing_move_the_camera(lift):
    lift.wait(lambda: lift.texts('.taken') == ['1.000 s'])
    lift.point(0.003).click().perform()
    lift.wait(lambda: lift.texts('.taken') == ['no image yet'])
    # The page itself presses Pause, since a slow click would let it play past the last image.
    lift.driver.execute_script(PAUSE_AT_A_PICTURE, 2)
    lift.click('#play')
    lift.wait(lambda: lift.time() >= 2 and lift.texts('#play') == ['Play'])
    paused = lift.time()
    lift.wait(lambda: lift.texts('.taken') == [f'{int(paused)}.000 s'])
    assert lift.time() == paused
    assert lift.pixels('figure canvas')[0, 0, 0] == 2 * int(paused)
    lift.click('#scrub')
    lift.wait(lambda: lift.texts('.taken')[0] in ('49.000 s', '50.000 s'))


def test_a_pause_stays_where_it_is_under_a_pointer_that_rests_on_a_plot(lift):
    lift.point(0.1).click().perform()
    clicked = lift.time()
    lift.driver.execute_script(PAUSE_AT_A_PICTURE, int(clicked) + 1)
    lift.press(' ')
    lift.wait(lambda: lift.texts('#play') == ['Play'] and lift.time() >= int(clicked) + 1)


def test_a_late_picture_and_a_damaged_one_are_not_taken_for_a_camera_that_stopped(page):
    def load(index):
        if index == 90:
            raise FormatError('the JPEG is cut short')
        if index:
            may_answer.wait(60)
        return np.full((4, 4), index, np.uint8)

    may_answer = threading.Event()
    run = make_run([0, 9.9], {'a': [0, 1]})
    run.cameras['eye'] = LoadedCamera('eye', np.arange(100), np.arange(100) / 10, load)
    with serve(run, port=0) as viewer:
        page.open(viewer.url)
        page.wait(lambda: page.texts('.taken') == ['0.000 s'])
        page.point(0.51).click().perform()
        behind = page.texts('figure[data-state=behind] .note, .stale')
        may_answer.set()
        assert behind == ['Still at 0.000 s: the page is behind.']
        page.wait(lambda: page.texts('[data-state=current] .taken') == ['5.000 s'])
        page.point(0.914).click().perform()
        page.wait(lambda: 'the JPEG is cut short' in page.texts('.taken')[0])
        assert not page.pixels('figure canvas').any()


def test_names_are_text_wherever_they_appear(page):
    name = '<img src=x onerror="document.body.remove()">'
    run = make_run(
        [0, 1],
        {name: [[1], [2]]},
        {name: {'unit': name, 'columns': [name]}},
        description=name,
        health={'topics': {name: TopicHealth().report(0, 0, None)}, 'problems': [name]},
        extra={'episodes': [{'time': 0.5, 'label': name}]},
    )
    run.cameras[name] = LoadedCamera(name, [0], [0], lambda _: np.zeros((4, 4), np.uint8))
    with serve(run, port=0) as viewer:
        page.open(viewer.url)
        for where in (
            'h1',
            '#tree summary .name',
            '#tree label',
            '.entry .name',
            '#health li',
            'figure .name',
        ):
            assert page.texts(where) == [name]
        assert not page.driver.find_elements('css selector', 'img')


def test_a_recording_without_frames_or_channels_says_so(page):
    with serve(make_run([], {}), port=0) as viewer:
        page.open(viewer.url, drawn=False)
        page.wait(lambda: page.texts('#empty') == ['This recording has no channels.'])


def spin(recorder, steps):
    """Each environment turns 0.1 rad a step with its knee at its number. Episodes last 6 s."""
    for _ in range(steps):
        half = recorder.count * 0.05
        ones = np.ones((recorder.num_envs, 1))
        recorder.record(
            joint_pos=np.arange(recorder.num_envs)[:, None],
            ref_joint_pos=0.5 * ones,
            root_quat=ones * [np.cos(half), 0, 0, np.sin(half)],
            episode_step=ones[:, 0] * (recorder.count % 60),
        )


def test_the_live_page_follows_a_recorder_and_switches_track(page):
    recorder = PlayRecorder(['knee'], fps=10, num_envs=40)
    spin(recorder, 50)
    with serve(recorder, port=0) as viewer:
        page.open(viewer.url)
        page.search('root yaw')
        spin(recorder, 51)
        page.wait(lambda: page.values() == {'root yaw': '10.000'})
        assert page.painted(TEAL, 0.3, 0.4).mean() == pytest.approx(6, abs=0.1)
        asked = 'return performance.getEntriesByType("resource").map((each) => each.name)'
        assert any('since=50&' in url for url in page.driver.execute_script(asked))

        page.click('#play')
        page.wait(lambda: page.texts('#play') == ['Follow'])
        spin(recorder, 900)
        assert page.time() == 10
        page.click('#play')
        page.wait(lambda: page.view()[:2] == [40.1, 100])

        page.search('legs knee')
        page.actions().double_click(page.find('#env')).send_keys('37\n').perform()
        page.wait(lambda: spin(recorder, 1) or page.values() == {'knee': '37 (0.5000)'})


def test_plots_outlast_a_change_to_an_environment_that_has_no_rows_yet(page):
    recorder = PlayRecorder(['knee'], fps=10, num_envs=40)
    spin(recorder, 20)
    with serve(recorder, port=0) as viewer:
        page.open(viewer.url)
        page.wait(lambda: len(page.texts('.panel')) == 2 and page.values().get('knee'))
        before = page.texts('.panel h2')
        page.actions().double_click(page.find('#env')).send_keys('35\n').perform()
        page.wait(lambda: 'No rows' in page.texts('#plot-pane .note')[0])
        spin(recorder, 110)
        page.wait(lambda: page.values().get('knee', '').startswith('35'))
        assert page.texts('.panel h2') == before


def test_a_limit_that_is_passed_again_and_again_does_not_bury_the_resets(page):
    limits = {'knee': (-1, 1)}
    recorder = PlayRecorder(['knee'], fps=10, position_limits=limits, clips=['walk', 'run'])
    for row in range(100):
        knee = 2 * (row % 10 == 0)
        recorder.record(joint_pos=[[knee]], episode_step=[row % 60], clip=[row // 60])
    with serve(recorder, port=0) as viewer:
        page.open(viewer.url)
        page.wait(lambda: page.texts('.finding'))
        reset, limit = page.texts('.finding .what')
        assert reset == 'reset: run'
        assert '9 earlier' in limit


def test_the_live_page_says_when_the_server_is_gone_and_picks_up_a_new_one(page):
    first = PlayRecorder(['knee'], fps=10)
    second = PlayRecorder(['elbow'], fps=10)
    spin(first, 5)
    spin(second, 9)
    with serve(first, port=0) as viewer:
        page.open(viewer.url)
    page.wait(lambda: 'does not answer' in page.texts('#status')[0])
    with serve(second, port=urlsplit(viewer.url).port):
        page.wait(lambda: 'elbow' in page.values() and page.texts('#status') == [''])
