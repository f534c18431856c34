"""Starting and stopping ROS in a node's process."""

from __future__ import annotations

import _thread
import contextlib
import itertools
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import rclpy
from rclpy.context import Context
from rclpy.signals import SignalHandlerOptions

from skelarm_recording.errors import ParameterError
from skelarm_recording.ros.dds_profile import profile_for
from skelarm_recording.ros.launcher_watch import stopped_with_launcher


class RosContext(Context):
    """A context that knows its parameter files, which rclpy does not tell."""

    def __init__(self, ros_args: Sequence[str]) -> None:
        super().__init__()
        pairs = itertools.pairwise(ros_args)
        self.params_files = [value for flag, value in pairs if flag == '--params-file']


class Session(NamedTuple):
    """The context to give to nodes and executors, and the event that asks them to finish."""

    context: Context
    stop: threading.Event


@contextlib.contextmanager
def ros_session(ros_args: Sequence[str] = (), *, publishes: bool = True) -> Iterator[Session]:
    """Run ROS in a context of its own, with SIGINT, SIGTERM and SIGHUP setting ``stop``.

    So does the end of the ``ros2 launch`` that started the process.
    Python handles a signal only between calls, so the main thread must spin with a timeout.
    A process that only listens turns `publishes` off, and gets the DDS profile for that.

    Raises
    ------
    ParameterError
        If ROS refuses `ros_args`, a parameter file that they name, or its environment.
    """
    stop = threading.Event()
    with (
        _stopped_by_signals(stop),
        stopped_with_launcher(stop),
        ros_context(ros_args, publishes=publishes) as context,
    ):
        yield Session(context, stop)


@contextlib.contextmanager
def ros_context(ros_args: Sequence[str] = (), *, publishes: bool = True) -> Iterator[Context]:
    """Run ROS as `ros_session` does, but leave signals to the caller."""
    context = RosContext(ros_args)
    try:
        rclpy.init(
            args=list(ros_args), context=context, signal_handler_options=SignalHandlerOptions.NO
        )
    except RuntimeError as error:
        if type(error).__name__ == 'UnknownROSArgsError':  # Humble does not export the class.
            raise ParameterError(
                f'not ROS arguments: {ros_cause(error)}. Put other flags before --ros-args'
            ) from error
        raise ParameterError(f'ROS could not start: {ros_cause(error)}') from error
    try:
        with profile_for(publishes):  # Fast DDS reads it when the first node is made.
            yield context
    finally:
        context.try_shutdown()


def ros_cause(error: Exception) -> str:
    """Return an rclpy error's text without the place in ROS's source that raised it."""
    return str(error).partition(', at ')[0].strip()


@contextlib.contextmanager
def _stopped_by_signals(stop: threading.Event) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    signalled = False

    def on_signal(*_: object) -> None:
        nonlocal signalled
        signalled = True
        # The interrupted thread may hold the event's lock, so setting it here could deadlock.
        _thread.start_new_thread(stop.set, ())

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # Under nohup it stays ignored.
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        yield
    finally:
        # A signalled process is on its way out, and a second signal must not spoil that.
        if signalled:
            sys.unraisablehook = _unless_signal_race
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_IGN if signalled else handler or signal.SIG_DFL)


def _unless_signal_race(unraisable: Any) -> None:
    """Python prints a traceback for a signal that came just as it was being ignored."""
    if 'ignored due to race condition' not in str(unraisable.exc_value):
        sys.__unraisablehook__(unraisable)
