"""An assertion that two recordings hold the same values."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from skelarm_recording.analysis.comparison.compare import compare
from skelarm_recording.analysis.comparison.results import Comparison
from skelarm_recording.errors import MissingFileError, ParameterError, RecordingError
from skelarm_recording.files import atomic_output
from skelarm_recording.recording.recording import Recording
from skelarm_recording.testing import accepting
from skelarm_recording.text import printable


def assert_recordings_match(
    actual: Recording | str | os.PathLike[str],
    expected: Recording | str | os.PathLike[str],
    *,
    atol: float = 0.0,
    rtol: float = 0.0,
    image_atol: float = 0.0,
    tolerances: Mapping[str, float | tuple[float, float]] | None = None,
    channels: Sequence[str] = (),
    exclude: Sequence[str] = (),
    receive_times: bool = False,
) -> None:
    """Check that two recordings have the same messages, or the same frames if one has no messages.

    Under ``pytest --accept-recordings``, an `expected` path that is missing or differs is
    replaced by `actual`.

    Parameters
    ----------
    actual, expected
        Recordings, or their paths.
    atol, rtol
        Numbers match if ``abs(actual - expected) <= atol + rtol * abs(expected)``. NaN matches
        only NaN. Neither applies to stamps or images.
    image_atol
        How far each pixel's values may differ, in the image's own units.
    tolerances
        An ``atol``, or a pair of ``atol`` and ``rtol``, by the name or glob of a topic, field or
        channel. The last that fits applies.
    channels, exclude
        Names or globs of the topics, fields and channels to compare, by default all, and to leave
        out.
    receive_times
        Whether the times at which messages were received count.

    Raises
    ------
    AssertionError
        With each field that differs, its first time and both values; what was not compared; and
        the path of an HTML report. Also if nothing was compared.
    RecordingError
        If a path cannot be opened as a recording, or an option is wrong.
    """
    __tracebackhide__ = True
    compared = functools.partial(
        compare,
        atol=atol,
        rtol=rtol,
        image_atol=image_atol,
        tolerances=tolerances,
        channels=[channels] if isinstance(channels, str) else channels,
        exclude=[exclude] if isinstance(exclude, str) else exclude,
        receive_times=receive_times,
        labels=('actual', 'expected'),
    )
    golden = None if isinstance(expected, Recording) else Path(expected).expanduser()
    with opened(actual) as first:
        if golden and accepting.is_asked():
            why = 'it is new'
            if golden.exists():
                with opened(golden) as second:
                    result = compared(first, second)
                    why = result.verdict() if result.differences else ''
            if why and not first.metadata.complete:
                raise AssertionError(f'{golden} is not written, as the actual run is incomplete')
            if why and not compared(first, first).is_empty:
                _replace(golden, first)
                accepting.tell(f'wrote {golden}: {why}')
        if golden and not golden.exists():
            raise MissingFileError(f'{golden}: no such file; pytest {accepting.OPTION} writes it')
        with opened(expected) as second:
            result = compared(first, second)
            if result.differs:
                *lines, verdict = result.lines(only_differences=True)
                lines.append(_leave_report(result, first, second))
                if golden and result.differences:
                    lines.append(f'to accept the change, run pytest with {accepting.OPTION}')
                raise AssertionError('\n'.join(map(printable, [verdict, *lines])))
    for omission in result.omissions:
        if not omission.is_chosen:
            accepting.tell(printable(str(omission)))


def _replace(golden: Path, actual: Recording) -> None:
    """Write a recording in the format that `golden` is named for."""
    from skelarm_recording.convert.files import ConversionJob, convert
    from skelarm_recording.formats.registry import named_format

    format = named_format(golden)[0]
    source = actual.path
    if source is None or format is None or golden.is_dir():
        cause = 'the actual recording has no file' if source is None else 'name a file like x.lac'
        raise ParameterError(f'{golden} cannot be written: {cause}')
    # Under colcon's --symlink-install the file to change is the one in the source folder.
    target = golden.resolve()
    if source.is_file() and named_format(source)[0] == format:
        with atomic_output(target, overwrite=True) as path:
            shutil.copyfile(source, path)
    else:
        convert(ConversionJob(source, target, format.name, overwrite=True))


def _leave_report(result: Comparison, actual: Recording, expected: Recording) -> str:
    """Write the page, and return a line that says where. A failure must not hide the verdict."""
    from skelarm_recording.analysis.report.differences import differences_page

    try:
        page = differences_page(result, actual, expected)
        target = accepting.report_path()
        with atomic_output(target) as path:
            path.write_text(page, encoding='utf-8')
    except (RecordingError, OSError) as error:
        return f'no report could be written: {error}'
    return f'report: {target}'


@contextlib.contextmanager
def opened(source: Recording | str | os.PathLike[str]) -> Iterator[Recording]:
    """Yield a recording, opening and closing it if it is given as a path."""
    from skelarm_recording.reading.opening import open_recording

    if isinstance(source, Recording):
        yield source
    else:
        with open_recording(source) as recording:
            yield recording
