"""Other processes, as Linux shows them in ``/proc``: which there are, and whether they work."""

from __future__ import annotations

import contextlib
import os
import platform
import threading
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

#: Running or ready to, waiting for the disk, and stopped by a signal or a debugger.
_UNFINISHED_STATES = b'RDTt'
#: Reading a file that is kept open takes a third of the time, but descriptors are limited.
_MAX_OPEN_FILES = 400
_MIDDLEWARE_THREAD = b'(dds.'
#: The numbers of the system call futex, and of those that only sleep.
if platform.machine() == 'x86_64':
    _FUTEX = 202
    _SLEEPS = [35, 230]
elif platform.machine() == 'aarch64':
    _FUTEX = 98
    _SLEEPS = [101, 115]
else:
    _FUTEX = 240
    _SLEEPS = [162]


class SystemCall(NamedTuple):
    """The call that a thread sleeps in, and where in the program it was made."""

    number: int
    arguments: list[int]
    stack_pointer: int
    program_counter: int


class _ThreadList(NamedTuple):
    """The folders of a process's threads, and the link count of their parent at that time."""

    links: int
    folders: list[str]


class _NodeThreads(NamedTuple):
    """Those of a process's threads that may run a node's code, and all that it then had."""

    chosen: list[str]
    among: list[str]


def read_process_file(pid: int, name: str) -> bytes:
    """Return a file of a process, or nothing if the process has ended or is another user's."""
    try:
        return Path(f'/proc/{pid}/{name}').read_bytes()
    except OSError:
        return b''


def environments() -> Iterator[tuple[int, list[bytes]]]:
    """Yield each other process, with those variables that may be read, as ``NAME=value``."""
    for folder in Path('/proc').glob('[0-9]*'):
        pid = int(folder.name)
        variables = read_process_file(pid, 'environ')
        # A process may have no variables. One that has ended has no command either.
        if pid != os.getpid() and (variables or read_process_file(pid, 'cmdline')):
            yield pid, variables.split(b'\0')


def ros_processes(domain_id: int) -> set[int]:
    """Return the other processes that have loaded ROS, in this domain and network."""
    found = set()
    for pid, variables in environments():
        with contextlib.suppress(OSError, ValueError):
            if (
                _domain_id(variables) == domain_id
                and os.readlink(f'/proc/{pid}/ns/net') == os.readlink('/proc/self/ns/net')
                and b'/librcl.so' in read_process_file(pid, 'maps')
            ):
                found.add(pid)
    return found


def _domain_id(variables: list[bytes]) -> int:
    for variable in variables:
        if variable.startswith(b'ROS_DOMAIN_ID='):
            return int(variable.removeprefix(b'ROS_DOMAIN_ID=') or 0)
    return 0


def process_name(pid: int) -> str:
    """Return a process's id and the start of its command, for a message."""
    words = read_process_file(pid, 'cmdline').decode(errors='replace').split('\0')[:2]
    return f'process {pid} ({" ".join(map(os.path.basename, words)).strip()})'


class ProcessWatch:
    """Finds a moment at which every thread of some processes is asleep.

    A thread that hands work to another, by a lock, shared memory or loopback, wakes it before it
    sleeps itself. So at such a moment no work is under way or in transit. This process's threads
    that are not Python's, which are the middleware's, must be asleep as well.
    """

    def __init__(self) -> None:
        self.pids: list[int] = []
        self._threads: dict[int, _ThreadList] = {}
        self._node_threads: dict[int, _NodeThreads] = {}
        self._names: dict[int, str] = {}
        self._files: dict[str, int] = {}
        self._asleep_at: list[int] = []
        self._last_running: tuple[int, str] | None = None

    def watch(self, pids: Collection[int]) -> None:
        """Choose the processes."""
        self.close()
        self.pids = sorted(pids)

    def close(self) -> None:
        """Close the files that are kept open."""
        while self._files:
            os.close(self._files.popitem()[1])
        self._threads = {}
        self._last_running = None

    def cpu_ns(self) -> list[int]:
        """Return the CPU time that each process has used."""
        return list(map(_cpu_ns, self.pids))

    def running(self) -> int | None:
        """Return a process that is at work, or None if all were asleep at one moment."""
        if self._last_running:
            pid, thread = self._last_running
            if self._is_running(thread):
                return pid
        self._asleep_at = self.cpu_ns()
        for pid in (*self.pids, os.getpid()):
            if not self.is_asleep(pid):
                return pid
        # Threads are read one by one, so one may have woken another that had been read already.
        used = zip(self.pids, self._asleep_at, self.cpu_ns(), strict=True)
        return next((pid for pid, first, second in used if first != second), None)

    def at_work(self) -> list[str]:
        """Return the name of the process that `running` finds, if any."""
        if (pid := self.running()) is None:
            return []
        if pid not in self._names:
            self._names[pid] = process_name(pid)
        return [self._names[pid]]

    def has_run_since(self) -> bool:
        """Return whether a process has run since `running` last found all asleep."""
        before = self._asleep_at
        # The CPU time of a thread that has only just woken is not yet counted.
        return self.running() is not None or self._asleep_at != before

    def is_asleep(self, pid: int) -> bool:
        """Return whether each thread of one process was asleep when it was looked at."""
        for thread in self._thread_folders(pid):
            if self._is_running(thread):
                self._last_running = pid, thread
                return False
        return True

    def sleeping_places(self) -> tuple[bytes, ...] | None:
        """Return each thread's stack pointer and program counter, as of the last `running`.

        None if a thread has run since, or the system does not show them.
        """
        places: list[bytes] = []
        for pid in self.pids:
            for thread in self._thread_folders(pid):
                words = self._read(f'{thread}/syscall').rsplit(b' ', 2)
                if len(words) < 3:
                    return None
                places += words[1:]
        return tuple(places) if self.cpu_ns() == self._asleep_at else None

    def node_threads(self, pid: int) -> list[str]:
        """Return the threads that may run a node's code.

        These are the main thread, and those that are younger than the middleware but not its own.
        The older ones belong to logging, tracing and signals.
        """
        threads = self._thread_folders(pid)
        known = self._node_threads.get(pid)
        if known and known.among is threads:
            return known.chosen
        are_middleware = [_MIDDLEWARE_THREAD in self._read(f'{thread}/stat') for thread in threads]
        first = are_middleware.index(True) if any(are_middleware) else 0
        chosen = threads[:1]
        for index in range(first + 1, len(threads)):
            if not are_middleware[index]:
                chosen.append(threads[index])
        self._node_threads[pid] = _NodeThreads(chosen, among=threads)
        return chosen

    def system_call(self, thread: str) -> SystemCall | None:
        """Return the call that a thread sleeps in, or None if it runs or is not shown."""
        words = self._read(f'{thread}/syscall').split()
        if len(words) != 9:
            return None
        number, *arguments, stack_pointer, program_counter = [int(word, 0) for word in words]
        return SystemCall(number, arguments, stack_pointer, program_counter)

    def has_timeout(self, thread: str) -> bool:
        """Return whether a thread will wake by itself, or has just done so."""
        call = self.system_call(thread)
        if not call:
            return self._read(f'{thread}/syscall').startswith(b'running')
        if call.number == _FUTEX:
            timeout_address = call.arguments[3]
            return timeout_address != 0
        return call.number in _SLEEPS

    def scheduling_counters(self, thread: str) -> bytes:
        """Return what changes whenever a thread runs."""
        return self._read(f'{thread}/schedstat')

    def _thread_folders(self, pid: int) -> list[str]:
        folder = f'/proc/{pid}/task'
        try:
            links = os.stat(folder).st_nlink  # It counts the threads.
            if pid not in self._threads or self._threads[pid].links != links:
                python = {str(thread.native_id) for thread in threading.enumerate()}
                names = [name for name in os.listdir(folder) if name not in python]
                self._threads[pid] = _ThreadList(links, [f'{folder}/{name}' for name in names])
        except OSError:
            return []
        return self._threads[pid].folders

    def _is_running(self, thread: str) -> bool:
        if stat := self._read(f'{thread}/stat'):
            return stat[stat.rindex(b')') + 2] in _UNFINISHED_STATES
        self.close()  # The thread has ended, and another may have taken its place.
        return True

    def _read(self, path: str) -> bytes:
        try:
            if path not in self._files:
                self._files[path] = os.open(path, os.O_RDONLY)
            return os.pread(self._files[path], 256, 0)
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            return b''
        finally:
            if len(self._files) > _MAX_OPEN_FILES:
                os.close(self._files.popitem()[1])


def _cpu_ns(pid: int) -> int:
    try:
        return time.clock_gettime_ns(~pid << 3 | 2)  # What clock_getcpuclockid(3) returns.
    except OSError:
        return 0
