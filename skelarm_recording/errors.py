"""The errors that this package raises for bad input, and how a command reports them."""

import errno
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path


class RecordingError(Exception):
    """Base of every error whose message is meant for the user."""


class MissingFileError(RecordingError, FileNotFoundError):
    """A path names nothing."""


class FormatError(RecordingError, ValueError):
    """A file or message is empty, foreign, damaged or past a limit."""


class DamageError(FormatError):
    """Part of an unfinished recording cannot be read. What was whole has been saved in `paths`."""

    def __init__(self, folder: Path, damage: Sequence[str], paths: list[Path], kept: str) -> None:
        files = ', '.join(map(str, paths))
        super().__init__(
            f'{folder}: {"; ".join(damage[:5])}. All that is whole is in {files}. {kept}'
        )
        self.paths = paths


class ParameterError(RecordingError, ValueError):
    """An argument, flag or node parameter is wrong."""


class MetricError(ParameterError):
    """One recording cannot give an expression's value. `cause` says why, without naming it."""

    def __init__(self, message: str, cause: str = '') -> None:
        super().__init__(message)
        self.cause = cause or message


class WriteError(RecordingError, OSError):
    """Output could not be written."""


class MissingExtraError(RecordingError, ImportError):
    """An optional dependency is absent; the message has the install command."""


class RecordingWarning(UserWarning):
    """A recording opened, but is unfinished or damaged."""


def is_for_lack_of_room(error: BaseException | None) -> bool:
    """Return whether a full disk or quota is at the root of an error."""
    while error:
        if getattr(error, 'errno', None) in (errno.ENOSPC, errno.EDQUOT):
            return True
        error = None if error.__cause__ is error else error.__cause__
    return False


def report_errors(run: Callable[[], int]) -> int:
    """Call `run`, printing bad input as one line and no traceback."""
    with warnings.catch_warnings():
        warnings.simplefilter('always', RecordingWarning)
        warnings.showwarning = lambda message, *_, **__: print(
            f'warning: {message}', file=sys.stderr
        )
        try:
            return run()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except (RecordingError, OSError) as error:
            print(f'error: {error}', file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return 130
