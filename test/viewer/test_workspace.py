"""Arranging panes, typed expressions, long messages and clips, in a real browser."""

import contextlib

import numpy as np
import pytest
from support.harness import Harness, image, joints

from skelarm_recording import open_recording
from skelarm_recording.plots import serve

pytest.importorskip('aiohttp')

ESCAPE = '\ue00c'
LONG_TEXT = 'word ' * 6000 + 'end'


@pytest.fixture(scope='module')
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp('run')
    harness = Harness(folder, rate=10, formats=('lac',)).at(1)
    harness.send('/rosout', {'level': 20, 'msg': LONG_TEXT})
    harness.send('/scan', {'ranges': np.arange(25_000, dtype=np.float32)})
    for step in range(101):
        harness.at(1 + step / 10).send('/joint_states', joints({'a': step, 'b': -2 * step}))
        if step % 50 == 0:
            for name in ('/front/image_raw', '/rear/image_raw'):
                harness.send(name, image(np.full((720, 1280), step, np.uint8)))
    harness.recorder.stop()()
    return folder / 'run.lac'


@pytest.fixture
def show(page, run):
    with contextlib.ExitStack() as stack:
        viewer = stack.enter_context(serve(stack.enter_context(open_recording(run)), port=0))
        yield lambda view: page.open(f'{viewer.url}#scene=closed&{view}')
        page.driver.get('about:blank')


def test_panes_are_moved_widened_and_enlarged_and_the_link_keeps_that(page, show):
    def places():
        return [page.find(name).rect for name in ('#cameras', '#health', 'nav', 'figure canvas')]

    show('c=a')
    # A camera has its picture's shape only once that has come.
    page.wait(lambda: len(page.texts('figure[data-state=current]')) == 2)
    page.click('#health [aria-label="Move left"]')
    page.actions().drag_and_drop_by_offset(page.find('.divider'), 100, 0).perform()
    cameras, health, left, small = places()
    assert left['width'] == pytest.approx(356, abs=10)
    assert left['width'] <= health['x'] < cameras['x']
    page.click('figure .enlarge')
    page.wait(lambda: page.pixels('figure canvas').shape[:2] == (720, 1280))
    before = places()
    assert small['width'] < 200
    assert before[3]['width'] > 900
    page.wait(lambda: 'large=camera:' in page.driver.current_url)
    page.open(page.driver.current_url)
    page.wait(lambda: places() == before)
    page.press(ESCAPE)
    page.wait(lambda: places()[:3] == [cameras, health, left])


def test_a_typed_expression_is_plotted_or_answered_or_refused(page, show):
    def enter(text):
        page.find('#expression').clear()
        page.find('#expression').send_keys(text, '\n')

    show('c=a&t=3')
    page.click('#none')
    enter('abs(q) + 1')
    page.wait(lambda: sorted(page.values().values()) == ['31', '61'])
    page.wait(lambda: 'abs' in page.driver.current_url)
    page.open(page.driver.current_url)
    page.wait(lambda: sorted(page.values().values()) == ['31', '61'])
    enter('scan.range_max')
    page.wait(lambda: page.values().get('scan.range_max') == '0, 3.0 s old')
    enter('min(q.b)')
    page.wait(lambda: page.texts('#answer') == ['min(q.b) = -200'])
    for wrong in ('q.elbow', '1 +'):
        enter(wrong)
        page.wait(lambda: wrong in ''.join(page.texts('#answer .bad')))  # noqa: B023
    assert len(page.texts('.panel')) == 2
    assert all('400' in error for error in page.errors())


def test_a_long_sequence_and_a_long_text_are_read_to_their_ends(page, show):
    show('c=a&t=3&messages=open&topic=/scan&large=messages')
    for label in ('ranges [25000]', '20000 to 24999', '24900 to 24999'):
        page.click_text('#fields summary', label)
    page.wait(lambda: '24999' in page.texts('#fields button'))
    assert page.texts('#message-time') == ['0.000 s, 3.0 s old']
    page.click_text('#topic option', '/rosout')
    page.click_text('#fields button', 'Show all 30,003 characters')
    page.wait(lambda: LONG_TEXT in page.texts('#fields .text'))


def test_a_marked_window_is_saved_once(page, show, run):
    show('c=a&t=2&cameras=closed')
    page.press('[')
    page.point(0.555).click().send_keys(']').perform()
    page.click('#clip-save')
    (said,) = page.wait(lambda: [text for text in page.texts('#clip-result p') if 'Saved' in text])
    (clip,) = run.parent.glob('run-2.0s-5.?s.lac')
    assert said == f'Saved {clip}'
    with open_recording(clip) as saved:
        positions = [message.values['position'][0] for message in saved.messages('/joint_states')]
    assert positions == list(range(20, 57))
    before = clip.read_bytes()
    page.click('#clip-save')
    page.wait(lambda: page.texts('#clip-result .bad') == [f'{clip} exists: choose another name'])
    assert clip.read_bytes() == before
    assert all('400' in error for error in page.errors())
