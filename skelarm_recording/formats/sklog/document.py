"""The TOML document of a state log, and what it means for a `Recording`."""

from __future__ import annotations

import datetime
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.stored_metadata import (
    FORMAT_VERSION,
    metadata_from_dict,
    metadata_to_dict,
)
from skelarm_recording.formats.toml_text import dump_toml, storable
from skelarm_recording.recording.metadata import Metadata

SCHEMA_VERSION = 1
TIME = 'time'
DOCUMENT = '__meta__'
#: The key of ``[extra]`` under which this package keeps what skelarm has no key for.
OWN_TABLE = 'skelarm_recording'
MAX_DOCUMENT_CHARS = 16 << 20
MAX_FRAME_STEPS = 100_000
MAX_NAME_CHARS = 4096
_KINDS = {'created_at': str, 'producer': str, 'skeleton': dict, 'channels': dict, 'extra': dict}


def name_problem(name: str, others: Collection[str]) -> str:
    """Say why a channel cannot have this name beside `others`; empty if it can."""
    if name in (TIME, DOCUMENT):
        return 'the format keeps that name for itself'
    if '\0' in name or len(name) > MAX_NAME_CHARS or storable(name, notes=[]) != name:
        return 'a member of a zip cannot have that name'
    stem = name.removesuffix('.npy')
    if stem != name and (stem in others or stem in (TIME, DOCUMENT)):
        return f'NumPy would take it for {stem!r}'
    return ''


def standard_keys(document: Mapping[str, Any], warnings: list[str]) -> dict[str, Any]:
    """Return a document in which each of skelarm's keys is present and of the right type."""
    checked = dict(document)
    if isinstance(checked.get('created_at'), datetime.date):
        checked['created_at'] = checked['created_at'].isoformat()
    for key, kind in _KINDS.items():
        if not isinstance(checked.setdefault(key, kind()), kind):
            warnings.append(f'its {key} is not a {kind.__name__}, and is ignored')
            checked[key] = kind()
    channels = checked['channels']
    checked['channels'] = {name: meta for name, meta in channels.items() if isinstance(meta, dict)}
    if len(channels) != len(checked['channels']):
        warnings.append('entries of [channels] that are not tables are ignored')
    if (version := checked.pop('schema_version', SCHEMA_VERSION)) != SCHEMA_VERSION:
        warnings.append(f'its schema_version is {version!r}; it is read as {SCHEMA_VERSION}')
    return checked


def document_text(document: Mapping[str, Any], notes: list[str]) -> str:
    """Return the TOML text. Over the size limit, the largest values are dropped and noted."""
    kept = {key: value for key, value in document.items() if value != {} or key not in _KINDS}
    kept = storable({'schema_version': SCHEMA_VERSION, **kept}, notes=notes)
    while len(text := dump_toml(kept)) > MAX_DOCUMENT_CHARS:
        path = []
        table = kept
        while True:
            key = max(table, key=lambda key: len(repr(table[key])))
            path.append(key)
            inner = table[key]
            if not isinstance(inner, dict) or not 0 < len(inner) <= 1000:
                break
            table = inner
        del table[key]
        notes.append(
            f'{".".join(path)} is left out: the metadata of a state log is limited to '
            f'{MAX_DOCUMENT_CHARS} characters'
        )
    return text


class FrameSteps:
    """Frame numbers as pairs of a step and how often it repeats, starting from -1."""

    def __init__(self) -> None:
        self.pairs: list[list[int]] = []
        self._last = -1

    def add(self, numbers: np.ndarray) -> None:
        """Append frame numbers."""
        if not len(numbers) or len(self.pairs) > MAX_FRAME_STEPS:
            return
        steps = np.diff(numbers, prepend=self._last)
        self._last = int(numbers[-1])
        starts = np.flatnonzero(np.r_[True, steps[1:] != steps[:-1]])
        pairs = np.column_stack([steps[starts], np.diff(starts, append=len(steps))]).tolist()
        if self.pairs and self.pairs[-1][0] == pairs[0][0]:
            self.pairs[-1][1] += pairs.pop(0)[1]
        self.pairs += pairs


class FrameNumbers:
    """The frame numbers that stored `FrameSteps` stand for."""

    def __init__(self, pairs: Any, length: int) -> None:
        try:
            self._steps, counts = np.array(pairs or [[1, length]], np.int64).T
            fits = counts.ndim == 1 and counts.min() >= 0 and sum(counts.tolist()) == length
        except (TypeError, ValueError, OverflowError):
            fits = False
        if not fits:
            raise FormatError(f'its frame_steps do not describe its {length} frames')
        self._ends = counts.cumsum()
        self._lasts = (self._steps * counts).cumsum() - 1

    def between(self, first: int, end: int) -> np.ndarray:
        """Return the numbers of a range of rows."""
        rows = np.arange(first, end)
        if len(self._steps) == 1:
            return (rows + 1) * self._steps[0] - 1
        pair = np.searchsorted(self._ends, rows, 'right')
        return self._lasts[pair] - (self._ends[pair] - 1 - rows) * self._steps[pair]


def to_document(
    metadata: Metadata, channels: Mapping[str, Any], steps: FrameSteps, notes: list[str]
) -> dict[str, Any]:
    """Return the document of a recording. A value that is the default is not written.

    Parameters
    ----------
    metadata
        The recording's.
    channels
        By stored name, what describes each channel, such as its unit.
    steps
        The frame numbers that were written.
    notes
        Gets a sentence on each thing that the document cannot hold.
    """
    stored = metadata_to_dict(metadata)
    defaults = metadata_to_dict(Metadata())
    document = {key: stored.pop(key) for key in ('created_at', 'producer', 'skeleton')}
    extra = dict(stored.pop('extra'))
    if extra.pop(OWN_TABLE, None) is not None:
        notes.append(f'extra.{OWN_TABLE} is left out: the format keeps that key for itself')
    our_table = {key: value for key, value in stored.items() if value != defaults[key]}
    if len(steps.pairs) > MAX_FRAME_STEPS:
        notes.append('the frame numbers are too irregular to keep: frames count from 0')
    elif any(step != 1 for step, _ in steps.pairs):
        our_table['frame_steps'] = steps.pairs
    if our_table:
        extra[OWN_TABLE] = {'version': FORMAT_VERSION, **our_table}
    return {**document, 'channels': dict(channels), 'extra': extra}


def from_document(
    document: Mapping[str, Any], length: int, path: Path, warnings: list[str]
) -> tuple[Metadata, FrameNumbers]:
    """Return the metadata and the frame numbers that a checked document gives.

    Parameters
    ----------
    document
        The parsed TOML.
    length
        How many frames the arrays have.
    path
        The file, for the messages.
    warnings
        Gets a sentence on what is wrong but does not stop the reading.
    """
    extra = dict(document['extra'])
    our_table = extra.pop(OWN_TABLE, {'version': FORMAT_VERSION})
    try:
        metadata = metadata_from_dict(our_table)
    except FormatError as error:
        raise FormatError(f'{path}: {error}') from error
    metadata.created_at = document['created_at']
    metadata.producer = document['producer']
    metadata.skeleton = document['skeleton']
    metadata.extra = extra
    try:
        return metadata, FrameNumbers(our_table.get('frame_steps'), length)
    except FormatError as error:
        # `StateLog` can add frames to a log without updating its frame_steps.
        warnings.append(f'{error}, so they count from 0')
        return metadata, FrameNumbers(None, length)
