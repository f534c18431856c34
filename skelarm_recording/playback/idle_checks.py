"""Two checks that nodes whose threads are all asleep have really finished."""

from __future__ import annotations

import time
from collections.abc import Collection

from skelarm_recording.playback.processes import ProcessWatch, SystemCall

#: The longest wait for a thread to wake, in seconds. It covers a timer of 1 Hz.
LONGEST_HOLD_S = 1.2
#: Beyond the first of those, the share of the run's time that such waits may take.
_HELD_SHARE = 0.1


class TimeoutWatch:
    """Lets the threads that sleep with a timeout wake, while the clock stands still.

    Such a thread wakes by wall time. If a node then publishes, it was not finished, and in a step
    that was not watched the message would have come at some later tick.
    """

    def __init__(self, processes: ProcessWatch, pids: Collection[int]) -> None:
        self._processes = processes
        self._pids = pids
        self._began = time.monotonic()
        self._held_s = 0.0

    def has_time(self) -> bool:
        """Return whether holding the clock has not yet taken more than its share."""
        return self._held_s < LONGEST_HOLD_S + _HELD_SHARE * (time.monotonic() - self._began)

    def threads(self) -> list[str]:
        """Return the nodes' threads that will wake by themselves."""
        watch = self._processes
        threads = (thread for pid in self._pids for thread in watch.node_threads(pid))
        return [thread for thread in threads if watch.has_timeout(thread)]

    def hold(self) -> bool:
        """Wait until each such thread has woken and all sleep again. False if there is none."""
        watch = self._processes
        began = time.monotonic()
        not_woken = {thread: watch.scheduling_counters(thread) for thread in self.threads()}
        if not not_woken:
            return False
        while time.monotonic() - began < LONGEST_HOLD_S and (not_woken or watch.running()):
            time.sleep(0.0005)
            not_woken = {
                thread: counters
                for thread, counters in not_woken.items()
                if watch.scheduling_counters(thread) == counters
            }
        self._held_s += time.monotonic() - began
        return True


class RestingPlaces:
    """Where a process's threads sleep before playback begins, which is not inside a callback.

    This stands in for the reply of a node that has no service to call.
    """

    def __init__(self, processes: ProcessWatch, pid: int) -> None:
        self._processes = processes
        self._threads = processes.node_threads(pid)
        self._calls = list(map(processes.system_call, self._threads))

    @property
    def are_shown(self) -> bool:
        """Whether the system shows them."""
        return bool(self._calls) and all(self._calls)

    def are_taken(self) -> bool:
        """Return whether the threads sleep there again."""
        calls = list(map(self._processes.system_call, self._threads))
        pairs = zip(calls, self._calls, strict=True)
        if all(_is_same_place(now, then) for now, then in pairs if now):
            return True
        # The threads of a multi-threaded executor trade places, but wait for the same things.
        return _awaited(calls) == _awaited(self._calls)


def _is_same_place(now: SystemCall, then: SystemCall | None) -> bool:
    if then is None:
        return False
    return now.stack_pointer == then.stack_pointer and now.program_counter == then.program_counter


def _awaited(calls: list[SystemCall | None]) -> list[tuple[int, int]]:
    # A condition variable has two words, which its waiters use in turn.
    return sorted((call.number, call.arguments[0] // 8) for call in calls if call)
