"""The variables that keep each middleware on loopback, whatever the user has configured."""

from __future__ import annotations

import json
import os
from pathlib import Path
from xml.etree import ElementTree

_LOOPBACK = '127.0.0.1'
_CYCLONE = (
    '<CycloneDDS><Domain><General>'
    f'<Interfaces><NetworkInterface address="{_LOOPBACK}"/></Interfaces>'
    '<AllowMulticast>false</AllowMulticast>'
    '</General><Discovery><ParticipantIndex>auto</ParticipantIndex>'
    f'<Peers><Peer address="{_LOOPBACK}"/></Peers>'
    '</Discovery></Domain></CycloneDDS>'
)
#: Below the ports of DDS, which begin at 7400.
_FIRST_ZENOH_PORT = 7300
#: The parts of a Fast DDS profile that name other machines or interfaces.
_ADDRESSES = {
    *('initialPeersList', 'discoveryServersList', 'discoveryProtocol', 'easy_mode_ip'),
    *('interfaceWhiteList', 'interfaces', 'wan_addr'),
    *('unicastLocatorList', 'multicastLocatorList', 'external_unicast_locators'),
    *('defaultUnicastLocatorList', 'defaultMulticastLocatorList'),
    *('metatrafficUnicastLocatorList', 'metatrafficMulticastLocatorList'),
    *('default_external_unicast_locators', 'metatraffic_external_unicast_locators'),
}


def loopback_variables(domain_id: int, folder: Path) -> dict[str, str]:
    """Return the variables for a domain. Files that they name are written in `folder`."""
    variables = {
        'ROS_AUTOMATIC_DISCOVERY_RANGE': 'LOCALHOST',
        'ROS_STATIC_PEERS': '',
        'ROS_DISCOVERY_SERVER': '',
        'ROS2_EASY_MODE': '',
        # Replaced, as a configuration that is added to another cannot take its peers away.
        'CYCLONEDDS_URI': _CYCLONE,
        'ZENOH_CONFIG_OVERRIDE': _zenoh_overrides(domain_id),
        'ZENOH_ROUTER_CHECK_ATTEMPTS': '-1',
    }
    if os.environ.get('ROS_DISTRO') == 'humble':  # Later distributions warn of this variable.
        # With it ROS names the interface itself, and Cyclone refuses one that is named twice.
        variables.update(ROS_LOCALHOST_ONLY='1', CYCLONEDDS_URI='')
    for name in ('FASTRTPS_DEFAULT_PROFILES_FILE', 'FASTDDS_DEFAULT_PROFILES_FILE'):
        profile = Path(os.environ.get(name, ''))
        if text := _confined_profile(profile):
            copy = folder / name / profile.name
            copy.parent.mkdir()
            copy.write_bytes(text)
            variables[name] = str(copy)
    return variables


def _zenoh_overrides(domain_id: int) -> str:
    """Have sessions find each other on loopback, as a router may lead to other machines."""
    settings = {
        'mode': 'peer',
        'connect/endpoints': [],
        'listen/endpoints': [f'tcp/{_LOOPBACK}:0'],
        'scouting/multicast/enabled': True,
        'scouting/multicast/interface': _LOOPBACK,
        'scouting/multicast/address': f'224.0.0.224:{_FIRST_ZENOH_PORT + domain_id}',
        'scouting/multicast/autoconnect': ['peer'],
        'scouting/multicast/listen': True,
        'scouting/gossip/enabled': False,
    }
    return ';'.join(f'{key}={json.dumps(value)}' for key, value in settings.items())


def _confined_profile(path: Path) -> bytes:
    """Return a profile without its addresses, or nothing if Fast DDS could not read it either."""
    try:
        root = ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError):
        return b''
    for element in root.iter():
        element.tag = element.tag.rpartition('}')[2]  # Fast DDS knows no namespace prefixes.
    for element in list(root.iter()):
        element[:] = [child for child in element if child.tag not in _ADDRESSES]
    for transport in root.iter('transport_descriptor'):
        kind = transport.findtext('type', '').strip()
        if kind.startswith(('UDP', 'TCP')):
            allowed = ElementTree.SubElement(transport, 'interfaceWhiteList')
            ElementTree.SubElement(allowed, 'address').text = '::1' if '6' in kind else _LOOPBACK
    return ElementTree.tostring(root)
