"""`RobotRecorder`: episodes for imitation learning, sampled from three callbacks."""

from __future__ import annotations

import atexit
import copy
import math
import queue
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from skelarm_recording.errors import ParameterError
from skelarm_recording.recorder.python_api.step_recorder import FLUSH_S, StepRecorder
from skelarm_recording.recording.steps import INSTRUCTION, Leaves, flatten, same_leaves

QUEUE_STEPS = 32


class _Sample(NamedTuple):
    taken_s: float
    state: Leaves
    observation: Leaves


class RobotRecorder:
    """Sample a robot, and record each observation and state with the action that followed it.

    Parameters
    ----------
    get_state
        Returns the state: a number, an array, or a dict, dataclass or pydantic model of them.
    get_observation
        Returns the image, or a dict of images.
    prepare_action
        Given the earlier and the later state, returns the action between them.
    frequency_hz
        Samples per second. If the callbacks overrun, the samples that they miss are skipped.
    recorder_kwargs
        ``name``, ``out_dir``, ``observation_space``, ``action_space``, ``state_space``,
        ``supervision_space`` and ``image_keys_to_save``. The name chooses the format.
    on_static
        Whether to ``'omit'`` or ``'record'`` a sample whose state has not changed.

    Attributes
    ----------
    recorder
        The file: ``filename``, ``record(observation, action, state, supervision)``, ``close()``
        and ``reset()``.
    task : str or None
        The instruction stored with each step.
    recording : bool
        Whether sampling is on. An exception stops sampling, and is raised by the next call.

    Raises
    ------
    ParameterError
        If `frequency_hz` is not above 0, or `on_static` is neither of its two values.
    """

    def __init__(
        self,
        get_state: Callable[[], Any],
        get_observation: Callable[[], Any],
        prepare_action: Callable[[Any, Any], Any],
        frequency_hz: float = 5,
        recorder_kwargs: Mapping[str, Any] | None = None,
        on_static: Literal['record', 'omit'] = 'omit',
    ) -> None:
        if on_static not in ('record', 'omit'):
            raise ParameterError(f"on_static must be 'record' or 'omit', not {on_static!r}")
        if not 0 < frequency_hz < math.inf:
            raise ParameterError(f'frequency_hz must be above 0, not {frequency_hz}')
        self.get_state = get_state
        self.get_observation = get_observation
        self.prepare_action = prepare_action
        self.frequency_hz = frequency_hz
        self.record_on_static = on_static == 'record'
        self.recorder = StepRecorder(**(recorder_kwargs or {}))
        self.recording_queue: queue.Queue[tuple[float, Leaves] | None] = queue.Queue(QUEUE_STEPS)
        self.task: str | None = None
        self.recording = False
        self.last_recorded_state: Any = None
        self.last_image: Any = None
        self._previous: _Sample | None = None
        self._error: BaseException | None = None
        self._sampler: threading.Thread | None = None
        self._writer: threading.Thread | None = None
        self._sample_lock = threading.RLock()
        self._stopping = threading.Event()

    def __enter__(self) -> RobotRecorder:
        self.start_recording(self.task or '')
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop_recording()

    def record(self, task: str) -> RobotRecorder:
        """Set the task and return the recorder, for ``with recorder.record(task):``.

        Parameters
        ----------
        task
            The instruction stored with each step of the episode.
        """
        if task != self.task and not self.recording:
            self._forget_sample()
        self.task = task
        return self

    def start_recording(self, task: str = '') -> None:
        """Start an episode, sampling on a thread. Does nothing while recording.

        Parameters
        ----------
        task
            The instruction stored with each step of the episode.
        """
        if self.recording:
            return
        self.stop_recording()
        self._forget_sample()
        self._stopping.clear()
        self._start_writer()
        self.task = task
        self.recording = True
        self._sampler = threading.Thread(target=self._sample_until_stopped, daemon=True)
        self._sampler.start()

    def stop_recording(self) -> None:
        """Stop sampling, write every step and close the file.

        Raises
        ------
        Exception
            Whatever a callback or the writer raised. The earlier steps are in the file.
        """
        self.recording = False
        self._stopping.set()
        if threading.current_thread() is self._sampler:
            return  # A callback ended the episode; the thread finishes it on its way out.
        if (sampler := self._sampler) is not None:
            sampler.join()
        self._finish_writing()
        error = self._error
        self._error = None
        atexit.unregister(self.stop_recording)
        if error is not None:
            raise error

    def reset_recorder(self) -> None:
        """Wait until recording has stopped, then start an empty file."""
        if (sampler := self._sampler) is not None:
            sampler.join()
        self.stop_recording()
        self._forget_sample()
        self.recorder.reset()

    def record_from_robot(self) -> None:
        """Take samples on the caller's thread for as long as `recording` is set."""
        due_s = time.monotonic()
        while self.recording:
            self._sample()
            period_s = 1 / self.frequency_hz
            # The next sample is the first that is less than half a period overdue.
            periods_since_due = (time.monotonic() - due_s) / period_s
            due_s += period_s * max(1, math.ceil(periods_since_due - 0.5))
            if self._stopping.wait(due_s - time.monotonic()):
                self._stopping.clear()

    def record_current_state(self) -> None:
        """Take one sample now, whether or not recording. `stop_recording` writes it out.

        Raises
        ------
        Exception
            Whatever a callback raises now, or the writer raised since the last call.
        """
        if self._error is not None:
            self.stop_recording()
        self._sample()

    def record_last_state(self) -> None:
        """Take one sample now, to catch the end of a motion."""
        self.record_current_state()

    def _forget_sample(self) -> None:
        with self._sample_lock:
            self._previous = None
            self.last_recorded_state = None
            self.last_image = None

    def _sample(self) -> None:
        with self._sample_lock:
            taken_s = time.monotonic()
            state = copy.deepcopy(self.get_state())
            image = self.get_observation()
            previous = self._previous
            leaves = flatten(('state',), state)
            if previous and not self.record_on_static and same_leaves(previous.state, leaves):
                return
            sample = _Sample(taken_s, leaves, flatten(('observation', 'image'), image))
            if previous:
                action = self.prepare_action(self.last_recorded_state, copy.deepcopy(state))
                step = {
                    **previous.observation,
                    **flatten(INSTRUCTION, self.task or ''),
                    **flatten(('action',), action),
                    **previous.state,
                }
                self._start_writer()
                self.recording_queue.put((previous.taken_s, step))
            self._previous = sample
            self.last_recorded_state = state
            self.last_image = image

    def _sample_until_stopped(self) -> None:
        try:
            self.record_from_robot()
        except BaseException as error:
            self._fail(error)
        self._finish_writing()

    def _fail(self, error: BaseException) -> None:
        self._error = self._error or error
        self.recording = False
        self._stopping.set()

    def _start_writer(self) -> None:
        with self._sample_lock:
            if self._writer is None:
                self._writer = threading.Thread(target=self._write_steps, daemon=True)
                self._writer.start()
                atexit.register(self.stop_recording)

    def _finish_writing(self) -> None:
        with self._sample_lock:
            if self._writer is not None:
                self.recording_queue.put(None)
                self._writer.join()
                self._writer = None
            try:
                self.recorder.close()
            except Exception as error:
                self._fail(error)

    def _write_steps(self) -> None:
        is_flushed = True
        has_failed = False
        while True:
            try:
                step = self.recording_queue.get(timeout=None if is_flushed else FLUSH_S)
            except queue.Empty:
                is_flushed = True
                if not has_failed:
                    has_failed = not self._attempt(self.recorder.flush)
                continue
            # After a failure the queue is still emptied, so that the sampler never waits on it.
            if step is not None and not has_failed:
                is_flushed = False
                has_failed = not self._attempt(self.recorder.write, *step)
            self.recording_queue.task_done()
            if step is None:
                return

    def _attempt(self, action: Callable[..., None], *arguments: Any) -> bool:
        try:
            action(*arguments)
        except Exception as error:
            self._fail(error)
            return False
        return True
