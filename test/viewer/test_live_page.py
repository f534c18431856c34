"""Live topics and simulators in a real browser, with no ROS."""

import re
import signal
import sys
from urllib.parse import urlsplit

import numpy as np
import pytest
from support.live_simulator import Simulator
from support.plotted import URDF
from support.processes import Process

from skelarm_recording.plots import PlayRecorder, serve
from skelarm_recording.viewer import live_events

pytest.importorskip('aiohttp')


@pytest.fixture
def simulator(page):
    simulator = Simulator()
    simulator.run(3, level={'data': 7.0}, robot_description={'data': URDF})
    with simulator.served() as viewer:
        page.open(viewer.url + '#scene=closed')
        page.wait(lambda: page.texts('.taken') == ['2.000 s'])
        simulator.viewer = viewer
        yield simulator
        page.driver.get('about:blank')


def test_live_errors_and_limits_are_findings_and_the_logs_are_shown(page, simulator):
    simulator.run(1, rosout={'level': 40, 'name': 'arm', 'msg': '<b>hot</b>'})
    simulator.run(1, shoulder=1.25)
    page.wait(lambda: len(page.findings()) == 2)
    assert page.texts('.finding .what') == [
        'arm: <b>hot</b>',
        'shoulder (Arms) is 1.250 rad, past its limit of 1',
    ]
    assert [float(text.split()[0]) for text in page.findings()] == [3, 4]
    page.wait(lambda: page.texts('.line span') == ['3.000 s', 'ERROR', 'arm', '<b>hot</b>'])


def test_a_paused_page_holds_its_pictures_and_logs_across_a_clock_reset(page, simulator):
    page.pause_live()
    simulator.tick = 100
    simulator.run(3, rosout={'level': 20, 'msg': 'later'})
    page.point(0.3).click().perform()
    page.wait(lambda: page.pixels('figure canvas')[0, 0, 0] == 101)
    page.click('#logs > summary')
    page.wait(lambda: page.texts('#log-lines') == ['No lines yet.'])


def test_a_robot_that_stops_on_the_wall_clock_is_said_and_has_no_targets(page, simulator):
    page.search('arms shoulder')
    point = {'positions': np.array([0.5]), 'time_from_start': {'sec': 0, 'nanosec': 0}}
    simulator.run(1, goal={'joint_names': ['shoulder'], 'points': [point]})
    page.wait(lambda: page.values() == {'shoulder': '0.5000 (0.5000)'})
    page.wait(lambda: simulator.idle(0.2) or page.texts('#about') == ['stalled'])
    assert page.texts('#status')[0].startswith('No new data')
    page.wait(lambda: re.fullmatch(r'0.5000, [\d.]+ s old', page.values()['shoulder']))


def test_a_dead_simulator_and_a_stopped_server_are_said_on_a_paused_page(
    page, simulator, monkeypatch
):
    monkeypatch.setattr(live_events, 'RATE_WINDOW_S', 0.5)
    page.click('#play')

    def is_said():
        simulator.live.update_status({})
        rates = page.texts('#health td:nth-child(2)')
        return page.texts('#about') == ['stalled'] and set(rates) <= {'0.0', '\N{EN DASH}'}

    page.wait(is_said)
    assert page.texts('#status')[0].startswith('No new data for')
    simulator.viewer.close()
    page.wait(lambda: page.texts('#status') == ['The server does not answer.'])
    assert page.texts('#about, #health table') == []


def test_a_suspended_server_is_said(page, tmp_path):
    code = (
        'from skelarm_recording.plots import PlayRecorder, serve\nimport time\n'
        'print(serve(PlayRecorder(["knee"], fps=10), port=0).url, flush=True)\ntime.sleep(99)'
    )
    server = Process([sys.executable, '-c', code], tmp_path / 'log')
    try:
        server.wait_for('http')
        page.open(re.search(r'http\S+', server.output)[0])
        server.send_signal(signal.SIGSTOP)
        page.wait(lambda: page.texts('#status') == ['The server does not answer.'])
        server.send_signal(signal.SIGCONT)
        page.wait(lambda: page.texts('#status') == [''])
    finally:
        server.end_group()


def test_a_latched_value_is_held_across_a_clock_reset(page, simulator):
    page.search('level.data')
    simulator.tick = 100
    simulator.run(9)
    simulator.live.update_status({'/level': 'it has a publisher, but no message came'})
    page.wait(lambda: page.time() > 8 and 'began again' in page.texts('#health')[0])
    page.wait(lambda: page.values() == {'data': '7'})
    assert 'has no messages' not in page.texts('#health')[0]


def test_a_trajectory_of_one_point_is_a_ramp_from_where_the_joint_stood(page, simulator):
    page.search('arms shoulder')
    point = {'positions': np.array([1.5]), 'time_from_start': {'sec': 4, 'nanosec': 0}}
    simulator.run(2.3, goal={'joint_names': ['shoulder'], 'points': [point]})
    page.wait(lambda: page.time() == 5 and page.values() == {'shoulder': '0.5000 (1)'})


def test_a_tab_starts_afresh_when_there_are_fewer_environments(page):
    first, second = (PlayRecorder(['knee'], fps=10, num_envs=count) for count in (9, 2))
    first.record(joint_pos=np.arange(9)[:, None])
    second.record(joint_pos=[[20], [21]])
    with serve(first, port=0) as viewer:
        page.open(viewer.url + '#env=8&c=knee')
        page.wait(lambda: page.values() == {'knee': '8'})
    with serve(second, port=urlsplit(viewer.url).port):
        page.wait(lambda: page.values().get('knee') == '20')
        assert page.find('#env').get_attribute('value') == '0'
        page.driver.get('about:blank')
    assert all('400' in error for error in page.errors() if 'net::ERR_' not in error)
