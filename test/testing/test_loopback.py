"""A test's domain stays on loopback, whatever its user has set up for the robot's network."""

import importlib.util
import json
import os
import subprocess
import sys

import pytest

from skelarm_recording.testing.domain import private_domain

#: Loopback too, so that nothing leaves the machine even if the domain were to let it.
ELSEWHERE = '127.0.0.2'
FAST_DDS = f"""<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles"><profiles>
<transport_descriptors><transport_descriptor>
  <transport_id>udp</transport_id><type>UDPv4</type><sendBufferSize>65500</sendBufferSize>
  <interfaceWhiteList><address>{ELSEWHERE}</address></interfaceWhiteList>
</transport_descriptor></transport_descriptors>
<participant profile_name="robot" is_default_profile="true"><rtps>
  <builtin><initialPeersList>
    <locator><udpv4><address>{ELSEWHERE}</address></udpv4></locator>
  </initialPeersList></builtin>
  <userTransports><transport_id>udp</transport_id></userTransports>
</rtps></participant></profiles></dds>"""
CYCLONE = f"""<CycloneDDS><Domain><Discovery><ParticipantIndex>auto</ParticipantIndex>
<Peers><Peer address="{ELSEWHERE}"/></Peers></Discovery></Domain></CycloneDDS>"""
PARTICIPANT = """
import os, time
from cyclonedds.domain import DomainParticipant
participant = DomainParticipant(int(os.environ['ROS_DOMAIN_ID']))
time.sleep(0.2)
"""


def test_a_fast_dds_profile_keeps_its_tuning_and_loses_its_addresses(tmp_path, monkeypatch):
    (tmp_path / 'robot.xml').write_text(FAST_DDS)
    monkeypatch.setenv('FASTRTPS_DEFAULT_PROFILES_FILE', str(tmp_path / 'robot.xml'))
    with private_domain() as domain, open(domain.env['FASTRTPS_DEFAULT_PROFILES_FILE']) as file:
        text = file.read()
    assert ELSEWHERE not in text
    assert '<sendBufferSize>65500' in text
    assert '<interfaceWhiteList><address>127.0.0.1</address>' in text


@pytest.mark.slow
def test_cyclone_uses_loopback_and_none_of_the_users_peers(monkeypatch):
    if importlib.util.find_spec('cyclonedds') is None:
        pytest.skip("PyPI's cyclonedds is not installed")
    monkeypatch.setenv('CYCLONEDDS_URI', CYCLONE)
    monkeypatch.delenv('ROS_DISTRO', raising=False)
    with private_domain() as domain:
        environment = {**os.environ, **domain.env, 'LD_LIBRARY_PATH': '', 'LD_PRELOAD': ''}
        environment['CYCLONEDDS_URI'] += ',<Tracing><Verbosity>fine</><OutputFile>stdout</></>'
        command = [sys.executable, '-c', PARTICIPANT]
        trace = subprocess.check_output(command, env=environment, text=True, timeout=60)
    assert 'selected interfaces: lo ' in trace
    assert ELSEWHERE not in trace


def test_zenoh_is_given_no_router_and_a_meeting_place_for_each_domain(monkeypatch):
    monkeypatch.setenv('ZENOH_CONFIG_OVERRIDE', f'connect/endpoints=["tcp/{ELSEWHERE}:7447"]')

    def settings(domain):
        items = (item.split('=') for item in domain.env['ZENOH_CONFIG_OVERRIDE'].split(';'))
        return {key: json.loads(value) for key, value in items}

    with private_domain() as first, private_domain() as second:
        own = settings(first)
        other = settings(second)
    assert own['connect/endpoints'] == []
    assert own['listen/endpoints'] == ['tcp/127.0.0.1:0']
    assert own['scouting/multicast/interface'] == '127.0.0.1'
    assert own['scouting/multicast/address'] != other['scouting/multicast/address']
