"""Keeps a black box going for months: through repeats of one error, and through a low disk."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable
from pathlib import Path

from skelarm_recording.errors import ParameterError, WriteError, is_for_lack_of_room
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recorder.black_box.box import BlackBox
from skelarm_recording.recorder.black_box.cool_down import CoolDown
from skelarm_recording.recorder.black_box.write_rate import WriteRate
from skelarm_recording.recorder.monitor import Log, duration_text
from skelarm_recording.recorder.output_folder.housekeeping import Housekeeping
from skelarm_recording.recorder.triggers import Firing
from skelarm_recording.recording.causes import FIRST, MARK, REPEAT, Cause
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.writing.settings import DURATION_REACHED, GB, RecorderSettings
from skelarm_recording.writing.snapshots import Saved

#: Seconds between the checks of a disk that is low. They double while each new ring fails soon.
ROOM_INTERVAL_S = 2.0
_MAX_ROOM_INTERVAL_S = 60.0
#: The least room beyond ``min_free_space`` with which a ring is begun again.
_MIN_MARGIN_BYTES = 1_000_000
_RAN_LOW = 'the disk ran low'


class BlackBoxSupervisor:
    """Closes the black box when the disk has no room for it, and opens another when it has.

    Exiting would free nothing, and whatever restarts the recorder would do so for ever.

    Parameters
    ----------
    open_box
        Makes a black box in the output folder.
    folder
        Gives that folder, which may change.

    Attributes
    ----------
    box
        None while it waits for room.
    shortage
        Why it waits; empty if it does not.
    error
        Why it cannot go on, however much room there is.
    """

    def __init__(
        self,
        settings: RecorderSettings,
        open_box: Callable[[], BlackBox],
        folder: Callable[[], Path],
        cool_down: CoolDown,
        housekeeping: Housekeeping,
        log: Log,
    ) -> None:
        self.box: BlackBox | None = None
        self.shortage = ''
        self._settings = settings
        self._open_box = open_box
        self._folder = folder
        self._cool_down = cool_down
        self._housekeeping = housekeeping
        self._log = log
        self._rate = WriteRate()
        #: The time for which its black boxes have run, in all.
        self._elapsed_ns = 0
        self._margin_bytes = 0
        self._check_at = 0.0
        self._interval_s = ROOM_INTERVAL_S
        self.error: WriteError | None = None
        self._open()

    @property
    def limit(self) -> str:
        """Why the recorder should now save and exit, once ``duration`` is reached."""
        duration_ns = self._settings.limits.duration_ns
        return DURATION_REACHED if 0 < duration_ns <= self._elapsed_ns else ''

    def required_box(self) -> BlackBox:
        """Return the black box. ParameterError while there is no room for one."""
        if self.box is None:
            raise ParameterError(f'the black box is waiting for room: {self.shortage}')
        return self.box

    def add(self, drain: Drain) -> None:
        """Keep a drain, if there is room."""
        if box := self.box:
            before_ns = box.elapsed_ns
            box.add(drain)
            passed_ns = max(box.elapsed_ns - before_ns, 0)
            self._elapsed_ns += passed_ns
            self._cool_down.advance(passed_ns / NS_PER_S)

    def fire(self, firing: Firing, output: str) -> str:
        """Have a condition's moment saved. Return why it is not, or ''."""
        if self.box is None:
            return 'the black box is waiting for room'
        verdict = self._cool_down.judge(firing.key, cools_down=firing.is_log_line)
        if verdict.held_for_s:
            return f'it is a repeat, and cools down for {duration_text(verdict.held_for_s)} more'
        kind = REPEAT if verdict.is_repeat else FIRST
        cause = Cause(kind=kind, source=firing.source, text=firing.summary)
        try:
            self.box.trigger(firing.time_ns, f'it was triggered by {firing.text!r}', cause, output)
        except WriteError as error:  # The next `poll` deals with it.
            return str(error)
        return ''

    def request(self, time_ns: int, text: str, because: str, output: str) -> Path:
        """Have a moment saved that a person asked for, and return the prefix of its files.

        `text` is that of the mark. `time_ns`, `because` and `output` are as in `BlackBox.trigger`.
        """
        cause = Cause(kind=MARK, source='', text=text)
        return self.required_box().trigger(time_ns, because, cause, output)

    def poll(self, wait: bool = False) -> list[Saved]:
        """Return the snapshots saved since last time; with `wait`, all whose window is over."""
        if store := self._cool_down.storing():
            self._housekeeping.submit(store)
        box = self.box
        if box is None:
            self._open_if_there_is_room()
            return []
        saved = box.wait() if wait else box.poll()
        if box.error and not is_for_lack_of_room(box.error):
            self.error = box.error
        elif shortage := str(box.error or box.ring.shortage):
            # With less, the next ring would fail as this one has.
            self._margin_bytes = max(2 * box.ring.last_segment_bytes, _MIN_MARGIN_BYTES)
            self._slow_down()
            saved += box.give_up(_RAN_LOW)
            self._wait_for_room(shortage)
            self._housekeeping.save_black_boxes(box.ring.folder.parent)
        return saved

    def _slow_down(self) -> None:
        """Check less often if the ring had only just begun: a quota shows in no free space."""
        if time.monotonic() > self._check_at + _MAX_ROOM_INTERVAL_S:
            self._interval_s = ROOM_INTERVAL_S
        else:
            self._interval_s = min(2 * self._interval_s, _MAX_ROOM_INTERVAL_S)

    def _wait_for_room(self, shortage: str) -> None:
        if not self.shortage:
            self._log('error', f'{shortage}. The black box keeps nothing until there is room')
        self.box = None
        self.shortage = shortage
        self._check_at = time.monotonic() + self._interval_s

    def _open_if_there_is_room(self) -> None:
        if self.error or time.monotonic() < self._check_at:
            return
        try:
            self._open()
        except WriteError as error:
            self.error = error

    def _open(self) -> None:
        try:
            shortage = self._lack_of_room()
            box = None if shortage else self._open_box()
        except WriteError as error:
            if not is_for_lack_of_room(error):
                raise
            shortage = str(error)
            box = None
        if box is None:
            self._wait_for_room(shortage)
            return
        self.box = box
        self.shortage = ''
        self._rate = WriteRate()
        self._log('info', f'keeping the last {self._settings.black_box:g} s in {box.ring.home}')

    def _lack_of_room(self) -> str:
        """Return what keeps a ring from beginning, as far as that can be told beforehand."""
        needed_bytes = {self._folder(): self._settings.min_free_space * GB + self._margin_bytes}
        if self._settings.ring_folder:
            needed_bytes.setdefault(
                Path(self._settings.ring_folder).expanduser(), _MIN_MARGIN_BYTES
            )
        for folder, needed in needed_bytes.items():
            if folder.is_dir() and (free := shutil.disk_usage(folder).free) <= needed:
                return (
                    f'the disk of {folder} has {free / 1e6:.0f} MB free, and with min_free_space '
                    f'it needs {needed / 1e6:.0f} MB'
                )
        return ''

    def review(self, wall: float) -> None:
        """Log how fast the ring is written, once that is known and whenever it has changed."""
        box = self.box
        if box is None or box.is_empty:
            return
        if rate := self._rate.describe_if_changed(wall, box.ring.written_bytes):
            self._log('info', f'the black box writes {rate} to {box.ring.home.parent}')

    def close(self, because: str, output: str, keep: bool) -> list[Saved]:
        """Do as `BlackBox.close` does, and leave what is cooling down to the next recorder."""
        if store := self._cool_down.storing(is_last=True):
            self._housekeeping.submit(store)
        if self.box is None:
            return []
        saved = self.box.close(because, output, keep)
        self.error = self.box.error
        return saved
