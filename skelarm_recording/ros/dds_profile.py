"""Fast DDS's settings: large images without loss, and quick discovery of the whole graph."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from skelarm_recording.errors import RecordingWarning

SEGMENT_BYTES = 64 << 20
SHARED_MEMORY = Path('/dev/shm')
FAST_DDS_2 = 'FASTRTPS_DEFAULT_PROFILES_FILE'
FAST_DDS_3 = 'FASTDDS_DEFAULT_PROFILES_FILE'
SUPER_CLIENT = 'ROS_SUPER_CLIENT'
QOS_FROM_XML = 'RMW_FASTRTPS_USE_QOS_FROM_XML'
TEST_PROFILE = 'fastdds_test.xml'


def config_folder() -> Path | None:
    """Find ``config/`` in a checkout, or under the prefix that pip or colcon installed into."""
    for folder in Path(__file__).resolve().parents[2:7]:
        if (folder / 'resource' / 'skelarm_recording').is_file():
            return folder / 'config'
        if (installed := folder / 'share' / 'skelarm_recording' / 'config').is_dir():
            return installed
    return None


def use_publisher_profile() -> None:
    """Point Fast DDS at the shipped profile, unless the user chose their own.

    Call before the first node is made. The profile helps only publishers, and costs 64 MiB.
    """
    folder = config_folder()
    if folder is None or _user_has_chosen():
        return
    # Fast DDS touches the whole segment at once, and dies of SIGBUS if it does not fit.
    if SHARED_MEMORY.is_dir() and shutil.disk_usage(SHARED_MEMORY).free < 2 * SEGMENT_BYTES:
        warnings.warn(
            f'{SHARED_MEMORY} has under {2 * SEGMENT_BYTES >> 20} MiB free, so Fast DDS keeps its '
            'defaults and large images may be lost. In Docker, run with --shm-size=512m',
            RecordingWarning,
            stacklevel=2,
        )
        return
    if not _has_fast_dds_2():
        os.environ[FAST_DDS_3] = str(folder / 'fastdds3.xml')
    elif _ros_adds_udp():
        os.environ[FAST_DDS_2] = str(folder / 'fastdds_localhost.xml')
    else:
        os.environ[FAST_DDS_2] = str(folder / 'fastdds.xml')


def use_listener_profile() -> None:
    """Have Fast DDS receive over UDP, into as large a buffer as the kernel allows.

    Call before the first node is made. `large_receive_buffers` makes up for a small buffer.
    """
    # This variable allows data sharing. Messages then wait in the publisher's history, not in our
    # deep queue, and are overwritten between drains. The rest of a user's profile still applies.
    os.environ.pop(QOS_FROM_XML, None)
    folder = config_folder()
    # Under ROS_LOCALHOST_ONLY, the profile's transport would open the other interfaces again.
    if folder is None or _user_has_chosen() or os.environ.get('ROS_LOCALHOST_ONLY') == '1':
        return
    if _has_fast_dds_2():
        os.environ[FAST_DDS_2] = str(folder / 'fastdds_listener.xml')
    else:
        os.environ[FAST_DDS_3] = str(folder / 'fastdds3_listener.xml')


def variables_for_tests() -> dict[str, str]:
    """Return the variable that has a test's nodes find each other quickly, if we may set it."""
    folder = config_folder()
    if folder is None or _user_has_chosen():
        return {}
    return {FAST_DDS_2 if _has_fast_dds_2() else FAST_DDS_3: str(folder / TEST_PROFILE)}


@contextlib.contextmanager
def profile_for(publishes: bool) -> Iterator[None]:
    """Use the publisher's or the listener's profile, and restore the environment afterwards."""
    names = (FAST_DDS_2, FAST_DDS_3, SUPER_CLIENT, QOS_FROM_XML)
    before = {name: os.environ.get(name) for name in names}
    if publishes:
        use_publisher_profile()
    else:
        use_listener_profile()
    _ask_for_whole_graph()
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _ask_for_whole_graph() -> None:
    """Become a super client: a discovery server tells a plain client only of its own topics."""
    if not os.environ.get('ROS_DISCOVERY_SERVER'):
        return
    if not (chosen := os.environ.get(SUPER_CLIENT)):
        os.environ[SUPER_CLIENT] = 'TRUE'
    elif chosen not in ('TRUE', 'True', 'true', '1'):
        warnings.warn(
            f'{SUPER_CLIENT} is {chosen}, so the discovery server will hide the topics of other '
            'nodes. Unset it to see them',
            RecordingWarning,
            stacklevel=2,
        )


def _ros_adds_udp() -> bool:
    """Tell whether ROS brings a UDP transport. With ours too, each datagram would go twice."""
    return os.environ.get('ROS_LOCALHOST_ONLY') == '1' or (
        os.environ.get('ROS_AUTOMATIC_DISCOVERY_RANGE') == 'LOCALHOST'
        and os.environ.get('ROS_DISTRO') != 'humble'
    )


def _user_has_chosen() -> bool:
    # These profiles may be inherited from a parent process of this package, not the user.
    profiles = (os.environ.get(name, '') for name in (FAST_DDS_2, FAST_DDS_3))
    return (
        'fastrtps' not in (os.environ.get('RMW_IMPLEMENTATION') or 'fastrtps')
        or any(
            path and not re.search(r'/fastdds3?_(listener|test)\.xml$', path) for path in profiles
        )
        or bool(os.environ.get('FASTDDS_BUILTIN_TRANSPORTS'))
        or any(Path(f'DEFAULT_{name}_PROFILES.xml').exists() for name in ('FASTRTPS', 'FASTDDS'))
    )


def _has_fast_dds_2() -> bool:
    """Tell Fast DDS 2 from 3, as each refuses the other's spelling of a profile."""
    if distribution := os.environ.get('ROS_DISTRO'):
        return distribution in ('humble', 'iron', 'jazzy')
    folders = [*os.environ.get('LD_LIBRARY_PATH', '').split(os.pathsep), f'{sys.prefix}/lib']
    return any(Path(folder, 'libfastrtps.so').exists() for folder in folders)
