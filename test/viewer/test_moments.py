"""After each of some random moves, every pane has the cursor's moment or says that it has not.

The panes are read in one step, as soon as all of them claim to be current, and are then compared
with the Python reader or with what was sent. ``FAULT_SEEDS`` sets how many seeds are tried.
"""

import contextlib
import os
import random
import re
from urllib.parse import urlsplit

import numpy as np
import pytest
from support.harness import Harness, image, joints
from support.live_simulator import Simulator
from support.plotted import URDF

from skelarm_recording import open_recording
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.plots import PlayRecorder, serve
from skelarm_recording.viewer.scene import unavailable

pytest.importorskip('aiohttp')
pytestmark = pytest.mark.parametrize('seed', range(int(os.environ.get('FAULT_SEEDS', 1))))

LEFT_ARROW = '\ue012'
RIGHT_ARROW = '\ue014'
PANES = """
const one = (selector) => document.querySelector(selector);
const followers = [...document.querySelectorAll('.pane[open]:not([hidden]) .follower')];
const is = (root, state) => root.dataset.state === state;
const lack = (root) => (is(root, 'lacking') ? root.querySelector('.note').textContent : '');
const isSettled = (root) => is(root, 'current') || !['', 'Reading…'].includes(lack(root));
const idOf = (name) => name.title.split('\\n')[0];
const values = [...document.querySelectorAll('.entry')].map((row) => [...row.children].slice(1));
if (!followers.length || !followers.every(isSettled) || !values.length) return null;
if (!lack(one('#plot-pane .body')) && !values.every(([, value]) => value.textContent)) return null;
return {
  time: Number(one('#time').dataset.time),
  span: [Number(one('#scrub').min), Number(one('#scrub').max)],
  lacks: Object.fromEntries(followers.map((root) => [root.closest('.pane').id, lack(root)])),
  runs: [...document.querySelectorAll('.of-run')].map((tag) => tag.textContent),
  values: Object.fromEntries(values.map(([id, value]) => [idOf(id), value.textContent])),
  grey: one('figure canvas')?.getContext('2d').getImageData(0, 0, 1, 1).data[0],
  caption: one('.taken')?.textContent,
  line: one('.line.current > :last-child')?.textContent,
  message: one('#fields button')?.textContent,
  scene: Number(one('#scene-panel')?.dataset.time),
};
"""


def panes_of(page):
    return page.wait(lambda: page.driver.execute_script(PANES))


class Moves:
    """What a user does to any page. Each method whose name begins with ``do_`` is a move."""

    def __init__(self, page, stack, seed):
        self.page = page
        self.random = random.Random(seed)
        self.viewer = self.serve(0)
        stack.callback(lambda: self.viewer.close())
        stack.callback(page.driver.get, 'about:blank')

    def make(self, rounds):
        """Make every move so many times, in random order, and check the panes after each."""
        names = [name for name in dir(self) if name.startswith('do_')] * rounds
        self.random.shuffle(names)
        for count, name in enumerate(names, 1):
            getattr(self, name)()
            print(count, name)
            self.check_page()

    def check_page(self):
        self.check(panes_of(self.page))

    def do_click_a_plot(self):
        self.page.point(self.random.uniform(0.02, 0.98)).click().perform()

    def do_point_at_a_plot(self):
        self.page.point(self.random.uniform(0.02, 0.98)).perform()

    def do_step(self):
        self.page.press(self.random.choice([LEFT_ARROW, RIGHT_ARROW]))

    def click_a_finding(self):
        """Return its text, having seen the cursor go to it."""
        count = len(self.page.wait(lambda: self.page.texts('.finding')))
        selector = f'.finding:nth-child({self.random.randint(1, count)})'
        click = (
            'const row = document.querySelector(arguments[0]); row.click(); return row.innerText'
        )
        text = self.page.driver.execute_script(click, selector)
        assert self.page.time() == float(text.split()[0])
        return text

    def restart(self):
        self.page.driver.execute_script('window.isOld = true')
        self.viewer.close()
        self.viewer = self.serve(urlsplit(self.viewer.url).port)
        self.page.wait(lambda: self.page.driver.execute_script('return !window.isOld'))


def record(folder, name, seconds, offset):
    """All that it holds differs from moment to moment, and by `offset` from the other run's."""
    harness = Harness(folder, output=str(folder / name), rate=10, formats=('lac',)).at(1)
    harness.topics['/level'] = standard_topic('/level', 'std_msgs/msg/Float64')
    harness.send('/robot_description', {'data': URDF})
    for step in range(10 * seconds + 1):
        harness.at(1 + step / 10)
        if not 40 < step < 70:
            harness.send('/joint_states', joints({'shoulder': (step + offset) / 1000}))
        if step % 2 == 0 and 4 <= step <= 90:
            harness.send('/image_raw', image(np.full((8, 8), step + offset, np.uint8)))
        if step % 5 == 0:
            harness.send('/level', {'data': float(step + offset)})
            level = 40 if step == 10 * seconds - 15 else 20
            harness.send('/rosout', {'level': level, 'name': name, 'msg': f'{name} {step}'})
    harness.recorder.stop()()
    return folder / f'{name}.lac'


class ComparedRuns(Moves):
    def __init__(self, page, stack, seed, folder):
        paths = record(folder, 'good', 10, 0), record(folder, 'failed', 14, 100)
        self.runs = [stack.enter_context(open_recording(path)) for path in paths]
        self.side = 0
        super().__init__(page, stack, seed)
        scene = 'closed' if unavailable() else 'open'
        page.open(f'{self.viewer.url}#c=shoulder&messages=open&topic=/level&scene={scene}')

    def serve(self, port):
        return serve(self.runs[0], compare=self.runs[1], port=port)

    def do_play_and_pause(self):
        self.page.click('#fit')
        self.page.point(self.random.uniform(0.02, 0.2)).click().perform()
        began = self.page.time()
        self.page.press(' ')
        self.page.wait(lambda: self.page.time() > began + 0.2)
        self.page.press(' ')
        assert self.page.time() > began + 0.2

    def do_scrub(self):
        offset = round(self.random.uniform(-0.48, 0.48) * self.page.find('#scrub').size['width'])
        actions = self.page.actions()
        actions.move_to_element_with_offset(self.page.find('#scrub'), offset, 3).click().perform()

    def do_click_a_finding(self):
        self.side = int('failed.lac: ' in self.click_a_finding())

    def do_switch_run(self):
        self.side = 1 - self.side
        self.page.click(f'#side [value="{self.side}"]')

    def check(self, panes):
        time = panes['time']
        run = self.runs[self.side]
        readings = re.fullmatch(r'(.*?)(?: \((.*)\))?', panes['values']['shoulder']).groups()
        for each, reading in zip(self.runs, readings, strict=True):
            self.check_reading(each, time, reading)
        assert set(panes['runs']) == {run.path.name}
        del panes['lacks']['plot-pane']
        if time > run.duration() + 1e-6:
            assert set(panes['lacks'].values()) == {'good.lac ended at 10.000 s.'}
            return
        assert not any(panes['lacks'].values())
        logs = run.logs
        levels = run.table('/level')
        assert panes['line'] == logs[logs.time <= time + 1e-6].text.iloc[-1]
        assert float(panes['message']) == levels[levels.time <= time + 1e-6].data.iloc[-1]
        assert unavailable() or panes['scene'] == pytest.approx(time)
        camera = run.camera('/image_raw')
        if (index := camera.index_at(time + 1e-6)) is None:
            assert panes['caption'] == 'no image yet'
            assert panes['grey'] == 0
        else:
            assert panes['grey'] == camera[index][0, 0]
            assert panes['caption'].endswith('old') == (time - camera.times[index] > 1)

    def check_reading(self, run, time, reading):
        if time > run.duration() + 1e-6:
            assert reading in ('\N{EN DASH}', None)
            return
        sent = list(run.messages('/joint_states'))
        times = np.array([(message.time_ns - run.start_ns) / 1e9 for message in sent])
        is_in_gap = bool(np.abs(times - time).min() > 0.05 + 1e-6)
        row = times.searchsorted(time) - 1 if is_in_gap else np.abs(times - time).argmin()
        value, *age = re.findall(r'[\d.]+', reading)
        assert float(value) == pytest.approx(sent[row].values['position'][0])
        assert list(map(float, age)) == pytest.approx([time - times[row]] * is_in_gap, abs=0.06)


def test_compared_runs(page, tmp_path, seed):
    with contextlib.ExitStack() as stack:
        moves = ComparedRuns(page, stack, seed, tmp_path)
        moves.make(rounds=2)
        moves.do_scrub()
        before = panes_of(page), page.view()
        moves.restart()
        after = panes_of(page)
        moves.check(after)
        assert after['time'] == pytest.approx(before[0]['time'], abs=1e-6)
        assert after['runs'] == before[0]['runs']
        assert page.view()[:2] == pytest.approx(before[1][:2], abs=1e-5)


class LiveMoves(Moves):
    def is_following(self):
        return self.page.texts('#play') == ['Pause']

    def check_page(self):
        """A page that follows may trail by a few rows, but must catch up."""

        def has_caught_up():
            with contextlib.suppress(AssertionError):
                self.check(panes_of(self.page))
                return True

        if self.is_following():
            self.page.wait(has_caught_up)
        else:
            super().check_page()

    def do_pause(self):
        if self.is_following():
            self.page.pause_live()

    def do_step(self):
        self.do_pause()
        super().do_step()

    def do_click_a_plot(self):
        self.do_pause()
        super().do_click_a_plot()

    def do_follow(self):
        if not self.is_following():
            self.page.click('#play')
        self.page.wait(lambda: self.page.time() == pytest.approx(self.newest()))

    def do_let_time_pass(self):
        before = panes_of(self.page)['time'], self.page.view()
        self.go_on(self.random.choice([3, 35]))
        if self.is_following():
            self.do_follow()
        else:
            assert panes_of(self.page)['time'] == before[0]
            assert self.page.view()[:2] == before[1][:2]


class LiveRobot(LiveMoves):
    """Its shoulder, its picture's grey and its log lines tell the second."""

    def __init__(self, page, stack, seed):
        self.simulator = Simulator()
        self.seconds = 0
        self.go_on(65)
        super().__init__(page, stack, seed)
        page.open(f'{self.viewer.url}#c=shoulder&logs=open&scene=closed')

    def serve(self, port):
        return self.simulator.served(port)

    def newest(self):
        return (self.simulator.live.rows.count - 1) / 10

    def go_on(self, seconds):
        for second in range(self.seconds, self.seconds + seconds):
            line = {'level': 40 if second % 16 == 2 else 20, 'name': 'arm', 'msg': str(second)}
            self.simulator.run(1, shoulder=second, rosout=line)
        self.seconds += seconds

    def do_click_a_finding(self):
        self.do_pause()
        self.page.driver.execute_script('performance.clearResourceTimings()')
        newest = panes_of(self.page)['span'][1]
        if float(self.click_a_finding().split()[0]) > newest:
            self.page.wait_for_request('api/hold')

    def check(self, panes):
        time = panes['time']
        (first, last) = panes['span']
        if not first <= time <= last:
            assert all('no longer kept' in lack for lack in panes['lacks'].values())
            return
        assert not any(panes['lacks'].values())
        second = int(time + 1e-6)
        assert float(panes['values']['shoulder']) == int(time + 0.05)
        assert panes['line'] == str(second)
        assert panes['grey'] == (100 + second) % 256


def test_live_topics(page, seed):
    with contextlib.ExitStack() as stack:
        LiveRobot(page, stack, seed).make(rounds=2)


class Environments(LiveMoves):
    """Its knee tells the environment and the row."""

    def __init__(self, page, stack, seed):
        self.recorder = PlayRecorder(['knee'], fps=10, num_envs=3, horizon_s=30)
        self.env = 0
        self.go_on(5)
        super().__init__(page, stack, seed)
        page.open(f'{self.viewer.url}#c=knee')

    def serve(self, port):
        return serve(self.recorder, port=port)

    def newest(self):
        return (self.recorder.count - 1) / 10

    def go_on(self, seconds):
        for _ in range(10 * seconds):
            self.recorder.record(joint_pos=10_000 * np.arange(3)[:, None] + self.recorder.count)

    def do_switch_environment(self):
        self.env = (self.env + self.random.choice([1, 2])) % 3
        self.page.click('#title')
        self.page.driver.execute_script('document.getElementById("env").select()')
        before = panes_of(self.page)['time'], self.is_following()
        self.page.press(f'{self.env}\n')
        assert (panes_of(self.page)['time'], self.is_following()) == before

    def check(self, panes):
        time = panes['time']
        (first, last) = panes['span']
        if first <= time <= last:
            row = float(panes['values']['knee']) - 10_000 * self.env
            assert row == pytest.approx(10 * time, abs=0.501)
            assert panes['lacks'] == {'plot-pane': ''}
        else:
            assert 'no longer kept' in panes['lacks']['plot-pane']


def test_environments(page, seed):
    with contextlib.ExitStack() as stack:
        moves = Environments(page, stack, seed)
        moves.make(rounds=2)
        moves.do_switch_environment()
        moves.restart()
        moves.check_page()
