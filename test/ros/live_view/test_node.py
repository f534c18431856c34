"""The live viewer's node, on the demo robot's topics."""

import json
import re
import signal
import socket
import urllib.request

import numpy as np
import pytest
from support.browser import Page, chromium, why_no_browser
from support.plotted import decode_rows
from support.processes import wait_until

from skelarm_recording.viewer.scene import unavailable

pytest.importorskip('aiohttp')
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def url_of(viewer):
    viewer.wait_for('Viewer at')
    return re.search(r'http://127\.0\.0\.1:\d+/', viewer.output)[0]


def test_the_node_serves_joints_with_limits_and_their_commands(spawn):
    parameters = ['port:=0', 'command_topic:=joint_targets', 'topics:=[tip_pose,tip_poze]']
    words = [word for each in (*parameters, 'use_sim_time:=true') for word in ('-p', each)]
    viewer = spawn('skelarm_recording.ros.live_view', '--ros-args', *words)
    url = url_of(viewer)

    def described():
        return json.load(DIRECT.open(url + 'api/run'))

    def rows():
        result = decode_rows(DIRECT.open(url + 'api/rows').read())
        channels = {channel['id']: channel for channel in result['channels']}
        limited = 'root_x' in channels and channels.get('elbow', {}).get('upper')
        return limited and np.isfinite(result['ref']).all(1).sum() > 50 and result

    wait_until(
        lambda: described()['sides'][0]['notes'] == ['use_sim_time is on: waiting for /clock']
    )
    spawn('skelarm_recording.ros.demo_robot')
    result = wait_until(rows, 60)
    names = [result['channels'][place]['id'] for place in result['ref_cols']]
    assert names == ['shoulder', 'elbow', 'wrist']
    error = np.abs(result['data'][:, result['ref_cols']] - result['ref'])
    assert 0 < np.nanmedian(error) < 0.3
    hint = '/tip_poze has no messages: there is no such topic; did you mean /tip_pose?'
    wait_until(lambda: hint in described()['sides'][0]['health']['problems'], what=described)
    heard = ['error', True, 'ERROR and above in /rosout']
    wait_until(lambda: heard in described()['coverage'], what=described)
    assert '/rosout' not in described()['sides'][0]['health']['topics']
    assert viewer.stop(signal.SIGTERM) == 0
    assert 'Traceback' not in viewer.output


@pytest.mark.skipif(bool(why_no_browser()), reason=why_no_browser())
def test_the_page_follows_live_topics_and_their_camera(spawn):
    flags = ['--live', '--port', 0, '--use-sim-time', '--command-topic', '/joint_targets']
    viewer = spawn('skelarm_recording', 'view', *flags)
    with chromium() as driver:
        page = Page(driver)
        page.open(url_of(viewer), drawn=False)
        page.wait(lambda: page.texts('#empty') == ['Waiting for data…'])
        spawn('skelarm_recording.ros.demo_robot')
        page.wait(lambda: page.texts('#reference') == ['/joint_targets'] and page.time() > 1)
        page.wait(lambda: any('(' in text for text in page.texts('.value')))
        page.wait(lambda: page.texts('figure .name') == ['/camera/image_raw'])
        page.wait(lambda: page.pixels('figure canvas').any())
        first = page.pixels('figure canvas')
        page.wait(lambda: (page.pixels('figure canvas') != first).any())
        if not unavailable():
            page.wait(lambda: 'base_link' in page.texts('#fixed')[0])
        assert page.errors() == []


def test_a_busy_port_ends_the_node_with_one_line(spawn):
    with socket.create_server(('127.0.0.1', 0)) as busy:
        viewer = spawn('skelarm_recording', 'view', '--live', '--port', busy.getsockname()[1])
        assert viewer.finish() == 1
    assert re.fullmatch(r'error: port \d+ is busy.*\n', viewer.output)
