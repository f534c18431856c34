"""`View`: a recording that is made of slices of others, and reads them on demand."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Stream, Table
from skelarm_recording.recording.view.grid import ViewFrames
from skelarm_recording.recording.view.log import ViewLog
from skelarm_recording.recording.view.slices import Slice
from skelarm_recording.recording.view.streams import ViewCamera, ViewStream, ViewTable

_Item = TypeVar('_Item', bound=Table | Stream)


class View(Recording):
    """Slices, read as one recording. The other arguments are those of `Recording`.

    Joined parts and interleaved recordings have a slice of each source. A window, or a choice of
    topics, has one slice.
    """

    def __init__(
        self,
        slices: Sequence[Slice],
        metadata: Metadata,
        *,
        path: Path | None = None,
        format: str = '',
        warnings: Iterable[str] = (),
        on_close: Iterable[Callable[[], object]] = (),
    ) -> None:
        with_messages = [each for each in slices if each.has_messages]
        super().__init__(
            ViewFrames(slices),
            metadata,
            tables=_by_name(slices, lambda each: each.tables, ViewTable),
            cameras=_by_name(slices, lambda each: each.cameras, ViewCamera),
            clouds=_by_name(slices, lambda each: each.clouds, ViewStream),
            log=ViewLog(with_messages) if with_messages else None,
            path=path,
            format=format,
            warnings=warnings,
            on_close=on_close,
        )


def view_of(only: Slice, metadata: Metadata) -> View:
    """Return one slice under the name of its source, which the caller still closes."""
    source = only.source
    return View([only], metadata, path=source.path, format=source.format, warnings=source.warnings)


def _by_name(
    slices: Sequence[Slice],
    items_of: Callable[[Slice], Mapping[str, _Item]],
    join: Callable[[list[tuple[Slice, _Item]]], _Item],
) -> dict[str, _Item]:
    """Return the view's tables, cameras or clouds."""
    found = collections.defaultdict(list)
    for each in slices:
        for name, item in items_of(each).items():
            found[name].append((each, item))
    joined = {}
    for name, items in found.items():
        first_slice, first_item = items[0]
        if len(items) == 1 and not first_slice.changes(first_item):
            joined[name] = first_item  # It has faster ways to be read than a view has.
        else:
            joined[name] = join(items)
    return joined
