"""Having the nodes that already run on this machine announce themselves to ours once more.

Fast DDS announces a new participant just before it begins to receive. The others answer at once,
and only once. On a busy machine their answers often come too early, and each is then found at its
next regular announcement, up to 3 s later. They answer only a participant that they do not know,
so we announce one that has no topics, has our address, and expires in a second.
"""

from __future__ import annotations

import contextlib
import os
import socket
import struct

from rclpy.node import Node

from skelarm_recording.ros.dds_sockets import discovery_ports, own_sockets

_LOOPBACK = '127.0.0.1'
_LEASE_S = 1

# From the RTPS 2.2 specification, sections 9.3, 9.4 and 9.6.
_PROTOCOL_VERSION = b'\2\2'
_UNKNOWN_VENDOR = b'\0\0'
_PARTICIPANT = b'\0\0\1\xc1'
_ANNOUNCER = b'\0\1\0\xc2'
_DETECTOR = b'\0\1\0\xc7'
_HAS_ANNOUNCER_AND_DETECTOR = 0b11
_DATA = 0x15
_LITTLE_ENDIAN_WITH_PAYLOAD = 0x05
_BYTES_TO_PAYLOAD = 16
_LITTLE_ENDIAN_PARAMETER_LIST = b'\0\3\0\0'
_UDP_V4 = 1
_PID_SENTINEL = 0x01
_PID_LEASE_DURATION = 0x02
_PID_PROTOCOL_VERSION = 0x15
_PID_VENDOR = 0x16
_PID_DEFAULT_LOCATOR = 0x31
_PID_DISCOVERY_LOCATOR = 0x32
_PID_GUID = 0x50
_PID_ENDPOINTS = 0x58


def request_announcements(node: Node) -> None:
    """Ask for the announcements. Call this once the process's first node has been made."""
    is_plain_discovery = not (
        os.environ.get('ROS_DISCOVERY_SERVER')
        or os.environ.get('ROS_AUTOMATIC_DISCOVERY_RANGE') == 'OFF'
        or os.environ.get('ROS_SECURITY_ENABLE') == 'true'
    )
    ports = discovery_ports(node.context.get_domain_id())
    own_ports = {each.port for each in own_sockets(ports)} if is_plain_discovery else set()
    for own_port in own_ports:
        announcement = _announcement(own_port)
        # Without it, discovery is only slower.
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as sender:
            for port in ports:
                if port not in own_ports:
                    sender.sendto(announcement, (_LOOPBACK, port))


def _announcement(port: int) -> bytes:
    """Return the datagram of a new participant that listens on this port of the loopback."""
    prefix = _UNKNOWN_VENDOR + os.urandom(10)
    locator = struct.pack('<iI12x4s', _UDP_V4, port, socket.inet_aton(_LOOPBACK))
    parameters = {
        _PID_PROTOCOL_VERSION: _PROTOCOL_VERSION + b'\0\0',
        _PID_VENDOR: _UNKNOWN_VENDOR + b'\0\0',
        _PID_GUID: prefix + _PARTICIPANT,
        _PID_ENDPOINTS: struct.pack('<I', _HAS_ANNOUNCER_AND_DETECTOR),
        _PID_DISCOVERY_LOCATOR: locator,
        _PID_DEFAULT_LOCATOR: locator,
        _PID_LEASE_DURATION: struct.pack('<iI', _LEASE_S, 0),
        _PID_SENTINEL: b'',
    }
    sequence_number = struct.pack('<iI', 0, 1)
    body = struct.pack('<2xH', _BYTES_TO_PAYLOAD) + _DETECTOR + _ANNOUNCER + sequence_number
    body += _LITTLE_ENDIAN_PARAMETER_LIST
    for key, value in parameters.items():
        body += struct.pack('<HH', key, len(value)) + value
    header = b'RTPS' + _PROTOCOL_VERSION + _UNKNOWN_VENDOR + prefix
    return header + struct.pack('<BBH', _DATA, _LITTLE_ENDIAN_WITH_PAYLOAD, len(body)) + body
