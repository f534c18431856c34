"""pytest fixtures. They are there in every session once the package is installed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from skelarm_recording.model.recording import Recording
    from skelarm_recording.testing.domain import Domain


@pytest.fixture
def ros_domain(monkeypatch: Any, tmp_path_factory: Any) -> Iterator[Domain]:
    """A ROS domain of this test's own, on loopback, set in the environment; it has ``id``."""
    from skelarm_recording.testing.domain import private_domain

    with private_domain() as domain:
        for name, value in domain.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv('ROS_LOG_DIR', str(tmp_path_factory.mktemp('ros_log')))
        yield domain


@pytest.fixture
def replay(ros_domain: Domain, tmp_path_factory: Any) -> Iterator[Callable[..., Recording]]:
    """``replay(recording, command, outputs, **parameters)`` returns what a node answers.

    It starts `command` in a private ROS domain, plays `recording` to it in lockstep, and returns
    a `Recording` of the topics `outputs`, each message at the time of the frame that caused it.
    `parameters` are those of the playback node.
    """
    from skelarm_recording.testing.replaying import replay_into

    with contextlib.ExitStack() as stack:

        def run(recording: Any, command: Any, outputs: Any, **parameters: Any) -> Recording:
            __tracebackhide__ = True
            path = tmp_path_factory.mktemp('replay') / 'outputs.lac'
            return stack.enter_context(replay_into(path, recording, command, outputs, parameters))

        yield run
