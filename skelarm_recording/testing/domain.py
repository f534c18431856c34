"""A ROS domain that no other test on this machine is using."""

from __future__ import annotations

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from skelarm_recording.errors import RecordingError
from skelarm_recording.testing.loopback import loopback_variables

DOMAIN_IDS = range(1, 90)


@dataclass(frozen=True)
class Domain:
    """A reserved ROS domain.

    Attributes
    ----------
    id
        The domain id.
    env
        The variables to add to an environment, to put a process in it on loopback only.
    """

    id: int
    env: dict[str, str]


@contextlib.contextmanager
def private_domain() -> Iterator[Domain]:
    """Reserve a ROS domain in 1-89 until the block ends. The environment is left as it is.

    Raises
    ------
    RecordingError
        If all of them are taken.
    """
    # A random start, so that the next test does not meet nodes that the last one left behind.
    # `random` is avoided because tests seed it.
    first = int.from_bytes(os.urandom(2), 'big') % len(DOMAIN_IDS)
    busy = _bound_domains()
    for domain_id in (*DOMAIN_IDS[first:], *DOMAIN_IDS[:first]):
        if domain_id in busy or str(domain_id) == os.environ.get('ROS_DOMAIN_ID'):
            continue
        with contextlib.ExitStack() as stack:
            path = Path(tempfile.gettempdir(), f'skelarm_recording_domain_{domain_id}.lock')
            try:
                lock = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o444)
                stack.callback(os.close, lock)
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                continue
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix='ros-domain-')))
            variables = loopback_variables(domain_id, folder)
            yield Domain(domain_id, {'ROS_DOMAIN_ID': str(domain_id), **variables})
            return
    raise RecordingError(f'ROS domains {DOMAIN_IDS[0]} to {DOMAIN_IDS[-1]} are all in use')


def _bound_domains() -> set[int]:
    """Return the domains that have a participant here: DDS gives each 250 ports from 7400."""
    try:
        sockets = Path('/proc/net/udp').read_text().splitlines()[1:]
    except OSError:
        return set()
    return {(int(line.split()[1].rpartition(':')[2], 16) - 7400) // 250 for line in sockets}
