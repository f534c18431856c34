"""The errors that this package raises for bad input, and its warning."""


class RecordingError(Exception):
    """Base of every error whose message is meant for the user."""


class MissingFileError(RecordingError, FileNotFoundError):
    """A path names nothing."""


class FormatError(RecordingError, ValueError):
    """A file or message is empty, foreign, damaged or past a limit."""


class ParameterError(RecordingError, ValueError):
    """An argument, flag or node parameter is wrong."""


class WriteError(RecordingError, OSError):
    """Output could not be written."""


class MissingExtraError(RecordingError, ImportError):
    """An optional dependency is absent; the message has the install command."""


class RecordingWarning(UserWarning):
    """A recording opened, but is unfinished or damaged."""
