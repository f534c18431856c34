"""Child processes on a private ROS domain, and what they cost."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).resolve().parents[1]
#: The unit of ``ru_oublock``.
_BLOCK_BYTES = 512


class Usage(NamedTuple):
    """What a process used in its whole life, and how long it took to exit once interrupted."""

    cpu_seconds: float
    peak_mib: float
    written_bytes: int
    closing_seconds: float


class Child:
    """A Python process whose output goes to a file, so that reading it costs nothing meanwhile."""

    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self.process = process
        self._log = log

    @property
    def output(self) -> str:
        """All that it has printed."""
        return self._log.read_text(errors='replace')

    def wait_for(self, text: str, timeout: float = 120) -> str:
        """Return the first line that holds `text`, once it is printed."""
        deadline = time.monotonic() + timeout
        while True:
            has_ended = self.process.poll() is not None
            if found := [line for line in self.output.splitlines() if text in line]:
                return found[0]
            if has_ended or time.monotonic() > deadline:
                raise RuntimeError(f'{text!r} was not printed:\n{self.output}')
            time.sleep(0.05)

    @property
    def cpu(self) -> float:
        """The seconds used by all its threads, ended ones and waited-for children too."""
        fields = Path(f'/proc/{self.process.pid}/stat').read_text().rpartition(')')[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf('SC_CLK_TCK')

    @property
    def peak_mib(self) -> float:
        """Its greatest resident memory so far, or 0 once it has ended."""
        status = Path(f'/proc/{self.process.pid}/status').read_text()
        return int(status.partition('VmHWM:')[2].partition('kB')[0] or 0) / 1024

    @property
    def written_bytes(self) -> int:
        """The bytes that it has given to a disk so far. A tmpfs counts none."""
        counters = Path(f'/proc/{self.process.pid}/io').read_text()
        return int(counters.partition('\nwrite_bytes:')[2].split()[0])

    def finish(self, timeout: float = 300) -> Usage:
        """Interrupt it, and return what it used up to its exit. RuntimeError if it fails."""
        interrupted_at = time.monotonic()
        deadline = interrupted_at + timeout
        peak_mib = self.peak_mib
        self.process.send_signal(signal.SIGINT)
        while self.process.returncode is None and time.monotonic() < deadline:
            # Not ru_maxrss, which starts from the size of the parent.
            peak_mib = max(peak_mib, self.peak_mib)
            pid, status, usage = os.wait4(self.process.pid, os.WNOHANG)
            if pid:
                self.process.returncode = os.waitstatus_to_exitcode(status)
                if not status:
                    return Usage(
                        cpu_seconds=usage.ru_utime + usage.ru_stime,
                        peak_mib=peak_mib,
                        written_bytes=usage.ru_oublock * _BLOCK_BYTES,
                        closing_seconds=time.monotonic() - interrupted_at,
                    )
            time.sleep(0.005)
        self.process.kill()
        raise RuntimeError(f'the process ended with {self.process.wait()}:\n{self.output}')

    def stop(self) -> int:
        """Interrupt it, and return its exit code."""
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(120)


@contextlib.contextmanager
def child(
    environment: Mapping[str, str], *words: object, folder: Path | None = None
) -> Iterator[Child]:
    """Run ``python WORDS`` on this checkout's code until the block ends, in `folder` if given."""
    variables = {**os.environ, **environment}
    search_path = [str(PROJECT), variables.get('PYTHONPATH', '')]
    variables['PYTHONPATH'] = os.pathsep.join(filter(None, search_path))
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            [sys.executable, *map(str, words)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            env=variables,
            cwd=folder,
        )
        running = Child(process, Path(log.name))
        try:
            yield running
        finally:
            running.stop()
