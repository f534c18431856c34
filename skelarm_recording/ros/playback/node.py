"""The playback node: opening what it plays, and running until the end or a signal."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
import threading
import warnings
from collections.abc import Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any

from rclpy.node import Node
from rclpy.parameter import Parameter

from skelarm_recording.errors import ParameterError, RecordingWarning, report_errors
from skelarm_recording.memory import tune_allocator, tune_collector
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.playback.terminal import Terminal
from skelarm_recording.reading.finding import format_of
from skelarm_recording.reading.interleaved import interleave
from skelarm_recording.reading.opening import open_recording
from skelarm_recording.recording.recording import Recording
from skelarm_recording.ros.parameters import declare_settings
from skelarm_recording.ros.playback.controls import Controls
from skelarm_recording.ros.playback.playing import Playback
from skelarm_recording.ros.runtime import ros_session
from skelarm_recording.ros.spinning import spinning

#: How long a publish may block once playback has been asked to stop.
_STOP_S = 2.0


def main() -> int:
    """Run the ``playback`` executable."""
    return report_errors(lambda: play(sys.argv[1:], {}))


def play(ros_args: Sequence[str], defaults: Mapping[str, Any]) -> int:
    """Play with the settings that the ROS arguments, or else `defaults`, give."""
    tune_allocator()
    with contextlib.ExitStack() as stack:
        session = stack.enter_context(ros_session(ros_args))
        # Under a launch file's use_sim_time, the node would wait for its own clock.
        on_wall_time = [Parameter('use_sim_time', value=False)]
        node = Node('playback', context=session.context, parameter_overrides=on_wall_time)
        stack.callback(node.destroy_node)
        settings = declare_settings(node, PlaybackSettings, defaults)
        if not settings.input:
            raise ParameterError('input is not set: name the recording to play')
        paths = (Path(name).expanduser() for name in (settings.input, *settings.more_inputs))
        recording, *others = (stack.enter_context(_open(path)) for path in paths)
        if others:
            recording = interleave([recording, *others])
            for note in recording.metadata.notes:
                node.get_logger().warning(note)
        playback = Playback(node, recording, settings, session.stop.is_set)
        controls = Controls(node, playback, settings, session.stop)
        stack.enter_context(spinning(node, controls.watch_clock if settings.sends_clock else None))
        terminal = stack.enter_context(contextlib.ExitStack())
        terminal.enter_context(
            Terminal(controls.keys if settings.keyboard else {}, controls.status)
        )
        # The read-ahead thread would otherwise hold up a due message for 5 ms.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(0.0002)
        # A full garbage collection of all that ROS has imported would hold one up for 50 ms.
        stack.callback(gc.unfreeze)
        stack.callback(gc.set_threshold, *gc.get_threshold())
        tune_collector()
        if not _run_until_stopped(playback, session.stop):
            terminal.close()
            text = 'playback is held up, as by a subscriber that does not read: exiting at once'
            warnings.warn(text, RecordingWarning, stacklevel=1)
            os._exit(0)  # A publisher cannot be destroyed while a thread is inside it.
    return 0


def _run_until_stopped(playback: Playback, stop: threading.Event) -> bool:
    """Play on a thread, leaving the main one to signals. False if stuck in a publish."""
    pool = futures.ThreadPoolExecutor(1, 'playback')
    playing = pool.submit(playback.run)
    pool.shutdown(wait=False)
    while not (playing.done() or stop.is_set()):
        futures.wait([playing], 0.2)
    if not (futures.wait([playing], _STOP_S).done or playback.ended):
        return False
    playing.result()
    return True


def _open(path: Path) -> Recording:
    if format_of(path) != 'bag':
        return open_recording(path)
    from skelarm_recording.reading.opening import open_bag_messages

    return open_bag_messages(path)
