"""The pytest fixtures that installing the package registers."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from skelarm_recording.testing.accepting import (  # noqa: F401 (pytest finds hooks by name)
    pytest_addoption,
    pytest_runtest_logfinish,
    pytest_runtest_setup,
    pytest_terminal_summary,
)

if TYPE_CHECKING:
    from skelarm_recording.recording.recording import Recording
    from skelarm_recording.testing.domain import Domain


@pytest.fixture
def ros_domain(monkeypatch: Any, tmp_path_factory: Any) -> Iterator[Domain]:
    """Reserve a ROS domain for this test, on loopback, and set it in the environment.

    Yields
    ------
    Domain
        ``id`` is the domain's number. Nodes and child processes join it unasked.

    Raises
    ------
    RecordingError
        If every domain is in use.
    """
    from skelarm_recording.testing.domain import private_domain

    with private_domain() as domain:
        for name, value in domain.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv('ROS_LOG_DIR', str(tmp_path_factory.mktemp('ros_log')))
        yield domain


@pytest.fixture
def replay(ros_domain: Domain, tmp_path_factory: Any) -> Iterator[Callable[..., Recording]]:
    """Give ``replay(recording, command, outputs, **parameters)``, which tests nodes repeatably.

    Parameters
    ----------
    recording : path or Recording
        What to play, in the private domain of `ros_domain`.
    command : str, list of str, list of such lists, or None
        What starts the nodes, which are ended afterwards. None if the test runs them.
    outputs : str or list of str
        The topics to record.
    **parameters
        Those of the playback node. ``rate`` defaults to 0, and ``lockstep`` to `outputs`.
        With ``step``, timers run and no output has to answer each frame.

    Returns
    -------
    Recording
        The messages on `outputs`, as published, each at the time of the frame that caused it or,
        with ``step``, at the clock's reading.

    Raises
    ------
    RecordingError
        If a parameter is wrong, a lockstep topic stays silent, or the node exits early.
    """
    from skelarm_recording.testing.replaying import replay_into

    with contextlib.ExitStack() as stack:

        def run(recording: Any, command: Any, outputs: Any, **parameters: Any) -> Recording:
            __tracebackhide__ = True
            path = tmp_path_factory.mktemp('replay') / 'outputs.lac'
            return stack.enter_context(replay_into(path, recording, command, outputs, parameters))

        yield run


@pytest.fixture
def simulate(ros_domain: Domain, tmp_path_factory: Any) -> Iterator[Callable[..., Recording]]:
    """Give ``simulate(command, topics, **options)``, which records a simulation while it runs.

    Parameters
    ----------
    command : str, list of str, list of such lists, or None
        What starts the simulation, such as ``ros2 launch ...``. It is ended afterwards.
    topics : str or list of str
        The names and globs to record.
    until : str, optional
        A condition that ends the run.
    duration : float, optional
        Seconds to record, on the recorder's clock. With `until`, the time by which it must hold.
    timeout : float, default 60
        Seconds of wall time after which the test fails.
    **parameters
        Others of the recorder node, such as ``use_sim_time`` and ``rate``.

    Returns
    -------
    Recording
        With a mark where `until` first held.

    Raises
    ------
    RecordingError
        If a parameter is wrong, time runs out, or the command exits early.
    """
    from skelarm_recording.testing.simulating import simulate_into

    with contextlib.ExitStack() as stack:

        def run(command: Any, topics: Any, **options: Any) -> Recording:
            __tracebackhide__ = True
            folder = tmp_path_factory.mktemp('simulation')
            return stack.enter_context(simulate_into(folder, command, topics, **options))

        yield run
