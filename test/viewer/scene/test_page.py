"""The scene in a real browser, with software WebGL."""

import io

import numpy as np
import pytest
from PIL import Image
from support.browser import Page, chromium, why_no_browser
from support.played import recording_of
from support.scene_messages import TOPICS, cloud, grid, marker, path, scan
from support.scene_page import served
from support.transforms import tf

from skelarm_recording.viewer.scene import RecordedScene, unavailable

pytest.importorskip('aiohttp')
LACK = why_no_browser() or unavailable()
pytestmark = pytest.mark.skipif(bool(LACK), reason=LACK)

URDF = """<robot><link name="base"><visual><geometry><mesh filename="box.stl"/></geometry>
<material name="m"><color rgba="1 0 1 1"/></material></visual></link></robot>"""
COLOURS = {
    'robot': lambda r, g, b: (r > 120) & (b > 120) & (g < 40),
    'ghost': lambda r, g, b: (r > 220) & (r > g + 15) & (g > b + 30),
    'scan': lambda r, g, b: (r == 0xDC) & (g == 0x26),
    'path': lambda r, g, b: (r == 0x16) & (g == 0xA3),
    'trail': lambda r, g, b: (r == 0x25) & (g == 0x63),
    'cloud': lambda r, g, b: (r < 50) & (g < 40) & (b > 140),
    'marker': lambda r, g, b: (r < 10) & (g > 120) & (b == g),
    'wall': lambda r, g, b: r + g + b == 0,
}


def drive(y):
    """From x = 1 to 9 on a map of 10 m, whose far left cell is occupied."""
    cells = np.zeros((10, 10))
    cells[-1, 0] = 100
    entries = [tf(0, 'map', 'base', (1, y, 0)), tf(8000, 'map', 'base', (9, y, 0))]
    entries += grid(0, cells), path(0, [(1, 1), (9, 1)]), scan(0, [0.5] * 30, 'base')
    entries += cloud(0, [(9, 9, 0)], 'map'), tf(0, 'map', '<b>x', topic='/tf_static')
    entries.append(marker(0, 1, at=(5, 9), seconds=5))
    return recording_of(entries, TOPICS, urdf=URDF)


@pytest.fixture(scope='module')
def driver():
    with chromium() as running:
        running.set_window_size(640, 640)
        yield running


@pytest.fixture
def page(driver, tmp_path):
    import trimesh

    trimesh.creation.box((0.6, 0.6, 0.6)).export(tmp_path / 'box.stl')
    page = Page(driver)
    with served(RecordedScene(drive(5), None, drive(3), tmp_path)) as page.url:
        driver.get(f'{page.url}?time=2&trail=base&hide=frames')
        shown(page, '2')
        yield page
        driver.get('about:blank')
    assert page.errors() == []


def shown(page, time):
    script = 'return document.querySelector(".scene-panel")?.dataset.time'
    page.wait(lambda: page.driver.execute_script(script) == time)


def seen(page):
    """Where each thing is on screen: its mean column and row."""
    page.driver.execute_async_script(
        'requestAnimationFrame(() => requestAnimationFrame(arguments[0]))'
    )
    picture = Image.open(io.BytesIO(page.find('.scene-stage').screenshot_as_png))
    planes = np.asarray(picture.convert('RGB'), int).transpose(2, 0, 1)
    found = {name: np.argwhere(matches(*planes)) for name, matches in COLOURS.items()}
    return {name: places.mean(0)[::-1] for name, places in found.items() if len(places)}


def test_everything_is_drawn_in_its_place_and_follows_the_cursor(page):
    before = seen(page)
    assert set(before) == set(COLOURS)
    assert before['scan'][0] < before['trail'][0] < before['robot'][0] < before['cloud'][0]
    assert before['wall'][1] < before['robot'][1] < before['ghost'][1] < before['path'][1]
    assert before['wall'][0] < before['robot'][0]
    page.driver.execute_script('for (let t = 3; t <= 7; t++) scene.setTime(t)')
    shown(page, '7')
    after = seen(page)
    assert all(after[name][0] > before[name][0] + 30 for name in ('robot', 'ghost', 'trail'))
    assert 'marker' not in after
    assert page.texts('.scene-readout')[0].startswith('base in map: x 8.000, y 5.000, z 0.000 m')
    assert after['wall'] == pytest.approx(before['wall'], abs=1)
    assert page.texts('.scene-layers label:has([name="/scan"]) small') == ['7.0 s old']
    fetched = page.driver.execute_script(
        'return performance.getEntriesByType("resource").map((entry) => entry.name)'
    )
    assert f'{page.url}scene/three.js' in fetched
    assert [name for name in fetched if not name.startswith(page.url)] == []


def test_choices_are_reported_and_a_second_tab_has_its_own(page):
    first = page.driver.current_window_handle
    page.driver.switch_to.new_window('tab')
    page.driver.get(f'{page.url}?time=6&fixed=base&names=1')
    shown(page, '6')
    page.wait(lambda: '<b>x' in page.texts('.scene-labels span'))
    page.driver.close()
    page.driver.switch_to.window(first)
    page.click('input[name="/map"]')
    page.click('select[name=trail] option[value=""]')
    page.wait(lambda: not {'wall', 'trail'} & set(seen(page)))
    state = page.driver.execute_script('return state')
    assert state == {'fixed': '', 'trail': '', 'hide': 'frames,/map', 'names': '', 'colour': ''}
    shown(page, '2')
    assert page.find('select[name=fixed]').get_attribute('value') == 'map'
    page.driver.execute_script('scene.destroy()')
    assert page.texts('body *') == []
