"""The scene in a real browser, with software WebGL."""

import io
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from PIL import Image
from support.played import START, ListLog
from support.scene_messages import TOPICS, cloud, grid, marker, path, scan
from support.transforms import tf

from skelarm_recording import Recording
from skelarm_recording.plots import serve
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.viewer.scene import unavailable

pytest.importorskip('aiohttp')
pytestmark = pytest.mark.skipif(bool(unavailable()), reason=unavailable())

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
#: Gives, for each paint while the run plays, how far the scene's time is past the cursor's.
LEADS_UNTIL_THE_END = """
const [done] = arguments;
const timeOf = (id) => Number(document.getElementById(id).dataset.time);
const leads = [];
(function look() {
  leads.push(timeOf('scene-panel') - timeOf('time'));
  if (document.getElementById('play').textContent === 'Pause') requestAnimationFrame(look);
  else done(leads);
})();
"""


def drive(y):
    """From x = 1 to 9 on a map of 10 m, whose far left cell is occupied."""
    cells = np.zeros((10, 10))
    cells[-1, 0] = 100
    entries = [tf(0, 'map', 'base', (1, y, 0)), tf(8000, 'map', 'base', (9, y, 0))]
    entries += grid(0, cells), path(0, [(1, 1), (9, 1)]), scan(0, [0.5] * 30, 'base')
    entries += cloud(0, [(9, 9, 0)], 'map'), tf(0, 'map', '<b>x', topic='/tf_static')
    entries.append(marker(0, 1, at=(5, 9), seconds=5))
    frames = ArrayFrames(np.arange(9.0), {'x': np.arange(1.0, 10)})
    return Recording(frames, Metadata(start_ns=START, urdf=URDF), log=ListLog(entries, TOPICS))


@pytest.fixture
def url(page, tmp_path):
    """The page is open at 2 s, with the scene enlarged."""
    import trimesh

    trimesh.creation.box((0.6, 0.6, 0.6)).export(tmp_path / 'box.stl')
    (tmp_path / 'robot.urdf').write_text(URDF)
    with serve(drive(5), tmp_path / 'robot.urdf', compare=drive(3), port=0) as viewer:
        page.open(f'{viewer.url}#large=scene&t=2&trail=base&hide=frames', drawn=False)
        wait_for_scene(page, 2)
        yield viewer.url
        page.driver.get('about:blank')


def scene_time(page):
    return page.driver.execute_script(
        'return Number(document.getElementById("scene-panel").dataset.time ?? -1)'
    )


def wait_for_scene(page, time):
    page.wait(lambda: scene_time(page) == time)


def seen(page):
    """Where each thing is on screen: its mean column and row."""
    page.driver.execute_async_script(
        'requestAnimationFrame(() => requestAnimationFrame(arguments[0]))'
    )
    picture = Image.open(io.BytesIO(page.find('#stage').screenshot_as_png))
    planes = np.asarray(picture.convert('RGB'), int).transpose(2, 0, 1)
    found = {name: np.argwhere(matches(*planes)) for name, matches in COLOURS.items()}
    return {name: places.mean(0)[::-1] for name, places in found.items() if len(places)}


def test_everything_is_drawn_in_its_place_and_follows_the_cursor(page, url):
    before = seen(page)
    assert set(before) == set(COLOURS)
    assert before['scan'][0] < before['trail'][0] < before['robot'][0] < before['cloud'][0]
    assert before['wall'][1] < before['robot'][1] < before['ghost'][1] < before['path'][1]
    assert before['wall'][0] < before['robot'][0]
    for time in range(3, 8):
        page.scrub_to(time)
    wait_for_scene(page, 7)
    after = seen(page)
    assert all(after[name][0] > before[name][0] + 30 for name in ('robot', 'ghost', 'trail'))
    assert 'marker' not in after
    assert page.texts('#readout')[0].startswith('base in map: x 8.000, y 5.000, z 0.000 m')
    assert after['wall'] == pytest.approx(before['wall'], abs=1)
    assert page.texts('#layers label:has([name="/scan"]) small') == ['7.0 s old']
    fetched = page.driver.execute_script(
        'return performance.getEntriesByType("resource").map((entry) => entry.name)'
    )
    assert f'{url}three.js' in fetched
    assert [name for name in fetched if not name.startswith(url)] == []


def test_choices_are_kept_in_the_address_and_a_second_tab_has_its_own(page, url):
    def address():
        return parse_qs(urlsplit(page.driver.current_url).fragment)

    first = page.driver.current_window_handle
    page.driver.switch_to.new_window('tab')
    page.driver.get(f'{url}#large=scene&t=6&fixed=base&names=1')
    wait_for_scene(page, 6)
    page.wait(lambda: '<b>x' in page.texts('#frame-names span'))
    page.driver.close()
    page.driver.switch_to.window(first)
    page.click('input[name="/map"]')
    page.click('#trail option[value=""]')
    page.wait(lambda: not {'wall', 'trail'} & set(seen(page)))
    page.wait(lambda: address() == {'large': ['scene'], 't': ['2'], 'hide': ['frames,/map']})
    assert scene_time(page) == 2
    assert page.find('#fixed').get_attribute('value') == 'map'


def test_while_playing_the_scene_is_never_ahead_of_the_cursor(page, url):
    page.click('#play')
    leads = page.driver.execute_async_script(LEADS_UNTIL_THE_END)
    assert max(leads) <= 1e-6
    wait_for_scene(page, float(page.find('#scrub').get_attribute('max')))
