"""A publisher and a subscriber on PyPI's ``cyclonedds``, which share no code with ROS or with us.

``publish`` sends the messages. ``subscribe`` takes as many. Each prints their bytes as JSON, in
hexadecimal. It runs as a script, as Cyclone DDS and Fast DDS are best kept in separate processes.
"""

import json
import os
import random
import sys
import time
from dataclasses import dataclass

from cyclonedds.core import Policy, Qos
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.idl import IdlStruct, types
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic
from cyclonedds.util import duration

LOOPBACK_ONLY = """<CycloneDDS><Domain id="any">
  <General>
    <Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces>
    <AllowMulticast>false</AllowMulticast>
  </General>
  <Discovery>
    <ParticipantIndex>auto</ParticipantIndex>
    <Peers><Peer address="127.0.0.1"/></Peers>
  </Discovery>
</Domain></CycloneDDS>"""
STEPS = 20


@dataclass
class Header(IdlStruct):
    sec: types.int32
    nanosec: types.uint32
    frame_id: str


@dataclass
class JointState(IdlStruct, typename='sensor_msgs::msg::dds_::JointState_'):
    header: Header
    name: types.sequence[str]
    position: types.sequence[types.float64]
    velocity: types.sequence[types.float64]
    effort: types.sequence[types.float64]


@dataclass
class Image(IdlStruct, typename='sensor_msgs::msg::dds_::Image_'):
    header: Header
    height: types.uint32
    width: types.uint32
    encoding: str
    is_bigendian: types.uint8
    step: types.uint32
    data: types.sequence[types.uint8]


@dataclass
class String(IdlStruct, typename='std_msgs::msg::dds_::String_'):
    data: str


#: The type of each topic, whether it is latched, and how many messages it has.
TOPICS = {
    '/joint_states': (JointState, False, STEPS),
    '/cam/image_raw': (Image, False, STEPS),
    '/mode': (String, True, 1),
}


def keep_bytes(kind):
    """Have each message that is taken keep the bytes that it came as."""
    deserialize = kind.deserialize

    def with_bytes(data, *arguments, **options):
        message = deserialize(data, *arguments, **options)
        message.received = bytes(data)
        return message

    kind.deserialize = with_bytes


def endpoints(participant, make):
    made = {}
    for name, (kind, is_latched, _) in TOPICS.items():
        qos = Qos(
            Policy.Reliability.Reliable(duration(seconds=30)),
            Policy.History.KeepAll,
            Policy.Durability.TransientLocal if is_latched else Policy.Durability.Volatile,
            Policy.DataRepresentation(use_cdrv0_representation=True),
        )
        made[name] = make(participant, Topic(participant, f'rt{name}', kind), qos)
    return made


def publish(participant):
    writers = endpoints(participant, DataWriter)
    sent = {name: [] for name in TOPICS}

    def send(name, message):
        writers[name].write(message)
        sent[name].append(message.serialize(use_version_2=False).hex())

    send('/mode', String('docking é'))
    print('advertised', flush=True)
    sys.stdin.readline()
    while not all(writer.get_matched_subscriptions() for writer in writers.values()):
        time.sleep(0.01)
    for step in range(STEPS):
        header = Header(*divmod(time.time_ns(), 10**9), 'base')
        send('/joint_states', JointState(header, ['a', 'bc'], [step / 3, -0.0], [], [1e-300, 2]))
        pixels = list(random.Random(step).randbytes(161 * 151 * 3))
        send('/cam/image_raw', Image(header, 151, 161, 'rgb8', 0, 161 * 3, pixels))
        time.sleep(0.02)
    assert all(writer.wait_for_acks(duration(seconds=30)) for writer in writers.values())
    return sent


def subscribe(participant):
    for kind, _, _ in TOPICS.values():
        keep_bytes(kind)
    readers = endpoints(participant, DataReader)
    got = {name: [] for name in TOPICS}
    while any(len(got[name]) < count for name, (_, _, count) in TOPICS.items()):
        for name, reader in readers.items():
            taken = (each for each in reader.take(STEPS) if each.sample_info.valid_data)
            got[name] += [message.received.hex() for message in taken]
        time.sleep(0.01)
    return got


if __name__ == '__main__':
    domain_id = int(os.environ['ROS_DOMAIN_ID'])
    domain = Domain(domain_id, LOOPBACK_ONLY)
    role = {'publish': publish, 'subscribe': subscribe}[sys.argv[1]]
    print('bytes', json.dumps(role(DomainParticipant(domain_id))), flush=True)
