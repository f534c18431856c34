"""What the server keeps for a paused tab."""

import json

import pytest
from support.faulty_run import URDF
from support.live_simulator import Simulator
from support.requests import get

from skelarm_recording.viewer import live_topics
from skelarm_recording.viewer.cameras import LiveCamera
from skelarm_recording.viewer.scene import live, unavailable

pytest.importorskip('aiohttp')


@pytest.fixture
def robot(monkeypatch):
    """Its server keeps two pictures, and 2 s of the scene."""
    monkeypatch.setattr(live_topics, 'LiveCamera', lambda _, epoch: LiveCamera(2, epoch))
    monkeypatch.setattr(live, 'HISTORY_S', 2)
    simulator = Simulator()
    simulator.run(1, shoulder=0.25, robot_description={'data': URDF.replace('elbow', 'shoulder')})
    simulator.run(1, shoulder=0.75)
    with simulator.served() as viewer:
        yield simulator, viewer


def test_a_paused_tab_keeps_the_pictures_that_others_have_lost(robot):
    def showing(tab):
        response = get(viewer, f'/api/image?camera=/eye&time=1.5&tab={tab}')
        return json.loads(response.headers['X-Showing'])

    simulator, viewer = robot
    get(viewer, '/api/hold?tab=paused')
    simulator.run(6)
    assert showing('paused')['taken'] == 1
    assert showing('other')['missing'] == 'no longer kept'
    get(viewer, '/api/release?tab=paused')
    assert showing('paused')['missing'] == 'no longer kept'


@pytest.mark.skipif(bool(unavailable()), reason='the scene extra is not installed')
def test_a_paused_tab_keeps_its_scene(robot):
    def view(tab):
        return get(viewer, f'/api/scene?tab={tab}&time=0.5').body

    simulator, viewer = robot
    get(viewer, '/api/hold?tab=paused')
    held = view('paused')
    other = view('other')
    simulator.run(6, shoulder=-0.5)
    assert view('paused') == held
    assert view('other') != other
