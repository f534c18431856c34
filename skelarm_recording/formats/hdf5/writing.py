"""A `Recording` as an HDF5 episode, with a step for each frame."""

from __future__ import annotations

import contextlib
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.hdf5.episode_file import ORIGIN, EpisodeFile
from skelarm_recording.recording.frames import FrameBlock
from skelarm_recording.recording.latest import latest_at
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.steps import GROUPS, INSTRUCTION, TEXT_TABLE, Key, Slot
from skelarm_recording.recording.streams import Camera
from skelarm_recording.recording.undecodable import Undecodable

_RENUMBERED = 'frame numbers are not kept'
_NEXT_Q = ('action', 'q')
_TASK = '.'.join(INSTRUCTION)


def write_hdf5(recording: Recording, path: Path) -> list[str]:
    """Write channels under ``state``, and cameras and the task under ``observation``.

    A name that starts with a group's, like ``action.delta``, goes in that group. If that leaves
    no action, it is the next frame's ``q``. Returns notes on what the file does not hold.
    """
    slots: dict[Key, Slot] = {INSTRUCTION: Slot()}

    def add_slot(name: str, group: str, leaf: str, slot: Slot, **origin: Any) -> Key:
        key = _free_key(name, (group, leaf), slots)
        slot.attributes[ORIGIN] = json.dumps(
            {'name': name, 'rank': len(slots), **origin}, default=str
        )
        slots[key] = slot
        return key

    cameras: dict[Key, _CameraSampler] = {}
    notes = list(_loss_notes(recording))
    for name, camera in recording.cameras.items():
        undecodable = Undecodable(camera)
        if (first_sound := undecodable.first_sound()) is None:
            notes += undecodable.notes()
        else:
            sampler = _CameraSampler(camera, first_sound, undecodable)
            leaf = name if cameras else 'image'
            key = add_slot(name, 'observation', leaf, Slot(*sampler.form), camera=True)
            cameras[key] = sampler
    channels: dict[Key, str] = {}
    for name, shape in recording.grid.shapes.items():
        meta = recording.channel_meta.get(name, {})
        channels[add_slot(name, 'state', name, Slot(shape, np.dtype(float)), meta=meta)] = name
    derives_action = 'q' in recording.grid.shapes and all(key[0] != 'action' for key in slots)
    if derives_action:
        slots[_NEXT_Q] = Slot(recording.grid.shapes['q'], np.dtype(float))
        notes.append("action/q is the next frame's q; the last frame repeats its own")
    texts = {
        INSTRUCTION
        if name == _TASK
        else add_slot(name, name.partition('.')[0], name, Slot()): text
        for name, text in _texts(recording).items()
    }

    with contextlib.closing(EpisodeFile(path, recording.metadata, flat_memory=True)) as file:
        for group in GROUPS[:3]:
            file.add_group(group)
        file.add_slots(slots)
        blocks = itertools.chain(recording.grid.blocks(list(channels.values())), [None])
        for block, following in itertools.pairwise(blocks):
            assert block is not None
            columns: dict[Key, Any] = {x: block.channels[name] for x, name in channels.items()}
            if derives_action:
                columns[_NEXT_Q] = _next_q(block, following)
            for key, (frames, words) in texts.items():
                columns[key] = words[np.searchsorted(frames, block.numbers, 'right')]
            first = file.size
            file.append(block.times, columns)
            if _RENUMBERED not in notes and (block.numbers != np.arange(first, file.size)).any():
                notes.append(_RENUMBERED)
            for key, sampler in cameras.items():
                for row, pixels in sampler.at(block.times):
                    file.put(key, first + row, pixels)
            file.flush()
    return notes + [note for sampler in cameras.values() for note in sampler.notes(len(recording))]


def _free_key(name: str, default: Key, taken: dict[Key, Slot]) -> Key:
    def is_free(key: Key) -> bool:
        return all(other[: len(key)] != key[: len(other)] for other in taken)

    parts = tuple(name.split('.'))
    is_nested = parts[0] in GROUPS and len(parts) > 1 and all(parts)
    if is_nested and '/' not in name and '\0' not in name and is_free(parts):
        return parts
    group = name if name in GROUPS else default[0]
    leaf = default[1].replace('\0', '').replace('/', '_').strip('._') or 'datum'
    keys = ((group, leaf if count == 1 else f'{leaf}_{count}') for count in itertools.count(1))
    return next(filter(is_free, keys))


def _next_q(block: FrameBlock, following: FrameBlock | None) -> np.ndarray:
    q = block.channels['q']
    return np.concatenate([q[1:], q[-1:] if following is None else following.channels['q'][:1]])


def _texts(recording: Recording) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return, for each text, the frames at which it changes, and its first and later values."""
    changes: dict[str, tuple[list[int], list[str]]] = {_TASK: ([], [recording.metadata.task])}
    if _has_step_texts(recording):
        table = recording.tables[TEXT_TABLE]
        for frame, *cells in table.rows():
            for name, cell in zip(table.columns[1:], cells, strict=True):
                frames, words = changes.setdefault(name, ([], ['']))
                if (text := '' if cell is None else str(cell)) != words[-1]:
                    frames.append(frame)
                    words.append(text)
    return {
        key: (np.array(frames, np.int64), np.array([x.replace('\0', '') for x in words], object))
        for key, (frames, words) in changes.items()
    }


def _has_step_texts(recording: Recording) -> bool:
    columns = recording.tables[TEXT_TABLE].columns if TEXT_TABLE in recording.tables else []
    prefixes = tuple(f'{group}.' for group in GROUPS)
    return columns[:1] == ['frame'] and all(
        name.startswith(prefixes) and name not in recording.grid.shapes for name in columns[1:]
    )


class _CameraSampler:
    """A camera's latest image at each frame. The steps of one that cannot be decoded are blank."""

    def __init__(self, camera: Camera, first_sound: int, undecodable: Undecodable) -> None:
        self._camera = camera
        self._undecodable = undecodable
        self._order = np.argsort(camera.times, kind='stable')
        self._times = camera.times[self._order]
        first = camera[first_sound]
        self.form = (first.shape, first.dtype)
        self._place = -1
        self._pixels: np.ndarray | None = None
        self._used = np.zeros(len(camera), bool)
        self._filled = 0

    def at(self, times: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        for row, position in enumerate(latest_at(self._times, times)):
            if position != self._place:
                self._place = position
                self._pixels = None if position < 0 else self._decoded(self._order[position])
            if self._pixels is not None and (self._pixels.shape, self._pixels.dtype) == self.form:
                self._used[position] = True
                self._filled += 1
                yield row, self._pixels

    def _decoded(self, index: int) -> np.ndarray | None:
        try:
            return self._camera[index]
        except FormatError as error:
            self._undecodable.add(index, error)
            return None

    def notes(self, frames: int) -> Iterator[str]:
        yield from self._undecodable.notes()
        name = f'camera {self._camera.name}'
        used = int(self._used.sum())
        if self._filled < frames:
            blank = frames - self._filled
            yield f"{name} is blank in {blank} steps, which have no image of its first one's size"
        if unused := len(self._camera) - used - len(self._undecodable):
            yield f'{name} has {unused} images that are in no step'
        if self._filled > 1.5 * used:
            yield f'{name} repeats {used} images over {self._filled} steps: --rate makes fewer'
        if self._camera.has_semantic:
            yield f'the semantic images of {name} are left out'


def _loss_notes(recording: Recording) -> Iterator[str]:
    tables = [x for x in recording.tables if x != TEXT_TABLE or not _has_step_texts(recording)]
    if tables:
        yield f'the rows of these tables are left out, but not their channels: {", ".join(tables)}'
    if recording.clouds:
        yield f'point clouds are left out: {", ".join(recording.clouds)}'
