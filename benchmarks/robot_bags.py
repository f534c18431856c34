"""The Robot workload as bags that other libraries write, laid out as rosbag2's are."""

from __future__ import annotations

from pathlib import Path

from benchmarks.traffic import topics_of, traffic
from skelarm_recording.formats.bag.bag_metadata import (
    BagDescription,
    ListedFile,
    ListedTopic,
    offered_qos_text,
)

#: Messages are received this long after their stamps.
LATENCY_NS = 200_000


def write_robot_bag(
    folder: Path,
    seconds: float,
    storage: str = 'mcap',
    clouds: bool = False,
    chunk_bytes: int = 768 << 10,
) -> Path:
    """Write a bag folder in ``mcap``, ``zstd`` (MCAP with compressed chunks) or ``sqlite3``."""
    from mcap.writer import CompressionType, Writer
    from rosbags import rosbag2

    topics = {n: t for n, t in topics_of('robot').items() if clouds or not t.is_bulky}
    sent = ((n, t + LATENCY_NS, data) for n, t, data in traffic('robot', seconds) if n in topics)
    if storage == 'sqlite3':
        with rosbag2.Writer(folder, version=9) as bag:
            connections = {
                name: bag.add_connection(name, t.type, msgdef=t.definition, rihs01='RIHS01_')
                for name, t in topics.items()
            }
            for name, time_ns, data in sent:
                bag.write(connections[name], time_ns, data)
        return folder
    folder.mkdir()
    counts = dict.fromkeys(topics, 0)
    times_ns = list[int]()
    with open(folder / 'robot_0.mcap', 'wb') as file:
        method = CompressionType.ZSTD if storage == 'zstd' else CompressionType.NONE
        writer = Writer(file, chunk_bytes, method, enable_crcs=False)
        channels = {}
        writer.start('ros2')
        for name, topic in topics.items():
            schema = writer.register_schema(topic.type, 'ros2msg', topic.definition.encode())
            about = {'offered_qos_profiles': offered_qos_text(topic)}
            channels[name] = writer.register_channel(name, 'cdr', schema, about)
        for name, time_ns, data in sent:
            writer.add_message(channels[name], time_ns, data, time_ns)
            counts[name] = counts[name] + 1
            times_ns[1:] = [time_ns]
        writer.finish()
    listed = [
        ListedTopic(n, t.type, offered_qos_text(t), '', counts[n]) for n, t in topics.items()
    ]
    only = ListedFile(
        'robot_0.mcap', times_ns[0], times_ns[-1] - times_ns[0], sum(counts.values())
    )
    (folder / 'metadata.yaml').write_text(BagDescription(listed, [only]).to_document())
    return folder
