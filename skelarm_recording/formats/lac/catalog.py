"""Turning what is recorded into rows and entries, each with a name of its own."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import RecordingError
from skelarm_recording.formats.lac.arrays import dump_array
from skelarm_recording.formats.lac.cells import quote, to_cell
from skelarm_recording.formats.lac.manifest import CAMERA_COLUMNS, Manifest, TableSpec, stem_of
from skelarm_recording.formats.lac.message_rows import MessageRows
from skelarm_recording.formats.lac.packing import pack_entry
from skelarm_recording.messages.clouds import cloud_to_array
from skelarm_recording.messages.images import image_to_array
from skelarm_recording.messages.pictures import (
    encode_picture,
    ending_of,
    picture_size,
    prefix_length,
)
from skelarm_recording.messages.topics import IMAGE, POINT_CLOUD, TIMING_COLUMNS, Message, Topic
from skelarm_recording.messages.values import Values

#: Packed entries by member name.
Entries = dict[str, bytes]


class Row(NamedTuple):
    """A row that is ready."""

    member: str
    text: str
    receive_ns: int = 0


class Job(NamedTuple):
    """A row whose files are still to be encoded. `size` is the memory that it holds."""

    name: str
    size: int
    work: Callable[[bool], tuple[Row, Entries]]


class Catalog:
    """Keeps the manifest's tables in step with what is written. For one thread at a time.

    Attributes
    ----------
    camera_of_labels
        The camera topic of each semantic topic.
    convert
        Applied to the values of each ``Image`` that is not semantic.
    """

    def __init__(self, manifest: Manifest, jpeg_quality: int | None) -> None:
        self.camera_of_labels: Mapping[str, str] = {}
        self.convert: Callable[[Values], Values] | None = None
        self._manifest = manifest
        self._jpeg_quality = jpeg_quality
        self._specs: dict[tuple[str, bool], TableSpec] = {}
        self._stems: dict[tuple[str, bool], str] = {}
        self._rows: dict[str, MessageRows] = {}
        self._counts: Counter[str] = Counter()
        self._latest_frames: dict[str, tuple[int, int]] = {}

    def record(self, name: str, frame: int, cells: Mapping[str, Any]) -> Row:
        """Return a row of the user's own table."""
        spec = self._spec(name, ('frame',))
        named = {'frame_' if key == 'frame' else str(key): cell for key, cell in cells.items()}
        return Row(spec.member, ','.join(self._by_name(spec, {**named, 'frame': frame})))

    def picture(
        self,
        name: str,
        frame: int,
        pixels: np.ndarray,
        labels: np.ndarray | None,
        cells: Mapping[str, Any],
    ) -> Job:
        """Return the job for an image that is no message. The arrays must not change."""
        spec = self._spec(name, CAMERA_COLUMNS, camera=True)
        self._describe(spec, pixels.shape[1], pixels.shape[0], labels is not None)
        row, tag = self._by_name(spec, {**cells, 'frame': frame}), self._tag(spec, frame)

        def work(hurry: bool) -> tuple[Row, Entries]:
            entries = self._image_entry(spec, tag, row, *self._encoded(pixels, spec, hurry))
            if labels is not None:
                ending, content = encode_picture(labels)
                entries |= _entry(spec.stem, 'semantic', tag, ending, content, row)
            return Row(spec.member, ','.join(row)), entries

        return Job(name, pixels.nbytes + getattr(labels, 'nbytes', 0), work)

    def message(self, topic: Topic, message: Message) -> Row | Job:
        """Return the row of a message, or the job for one that has files of its own."""
        rows = self._rows.get(topic.name)
        if rows is None:
            rows = MessageRows(topic.schema, skip=('data',) if topic.is_image else ())
            self._rows[topic.name] = rows
            self._manifest.metadata.topics.setdefault(topic.name, topic)
        if topic.is_image:
            return self._image_message(topic, message, rows)
        spec = self._spec(topic.name, (*TIMING_COLUMNS, *rows.columns))
        values, arrays = message.values, {}
        if topic.type == POINT_CLOUD:
            values = {**values, 'data': _points_or_bytes(values)}

        def store(column: int, array: np.ndarray) -> str:
            folder = 'clouds' if topic.type == POINT_CLOUD else 'arrays'
            name = f'{folder}/{spec.stem}/{self._counts[spec.member]}_{rows.columns[column]}.npy'
            arrays[name] = array
            return name

        timing = f'{message.frame},{message.time_ns},{message.receive_ns},{message.arrival}'
        row = Row(
            spec.member, ','.join([timing, *rows.to_cells(values, store)]), message.receive_ns
        )
        if not arrays and spec.member not in self._counts:
            return row
        self._counts[spec.member] += 1  # Later rows queue behind this one, to stay in order.

        def work(hurry: bool) -> tuple[Row, Entries]:
            dumped = {name: dump_array(np.require(a, None, 'C')) for name, a in arrays.items()}
            return row, {name: pack_entry(name, content) for name, content in dumped.items()}

        return Job(topic.name, len(row.text) + sum(a.nbytes for a in arrays.values()), work)

    def _image_message(self, topic: Topic, message: Message, rows: MessageRows) -> Job:
        values = message.values
        columns = (*CAMERA_COLUMNS, *TIMING_COLUMNS[1:], *rows.columns)
        spec = self._spec(
            topic.name, columns if topic.type == IMAGE else (*columns, 'prefix'), True
        )
        data = np.asarray(values['data'], np.uint8)
        cut = prefix_length(data.data, values.get('format', ''))
        prefix, data = data[:cut].tobytes(), data[cut:]
        has_labels = topic.name in self.camera_of_labels.values()
        if not spec.config:
            is_raw = topic.type == IMAGE
            size = (values['width'], values['height']) if is_raw else picture_size(data.data)
            self._describe(spec, size[0], size[1], has_labels)
        tag = self._tag(spec, message.frame)
        row = [str(message.frame), *[''] * (len(CAMERA_COLUMNS) - 1)]
        if has_labels:
            row[CAMERA_COLUMNS.index('semantic')] = quote(f'{spec.stem}_semantic_{tag}.png')
        row += map(str, (message.time_ns, message.receive_ns, message.arrival))

        def work(hurry: bool) -> tuple[Row, Entries]:
            encoded: tuple[str, Any]
            if topic.type == IMAGE:
                image = self.convert(values) if self.convert and not spec.labels_of else values
                encoded = self._encoded(image_to_array(image), spec, hurry, image['encoding'])
                row.extend(rows.to_cells(image))
            else:
                encoded = ending_of(data.data), data.data
                row.extend([*rows.to_cells(values), quote(prefix.hex())])
            entries = self._image_entry(spec, tag, row, *encoded)
            return Row(spec.member, ','.join(row), message.receive_ns), entries

        return Job(topic.name, data.size, work)

    def _encoded(
        self, pixels: np.ndarray, spec: TableSpec, hurry: bool, encoding: str = 'mono8'
    ) -> tuple[str, bytes]:
        # JPEG would blur labels, and mix the colours of a Bayer mosaic or a planar image.
        is_picture = encoding in ('mono8', 'rgb8', 'bgr8', '8UC1', '8UC3') and not spec.labels_of
        return encode_picture(pixels, self._jpeg_quality if is_picture else None, hurry)

    @staticmethod
    def _image_entry(
        spec: TableSpec, tag: str, row: list[str], ending: str, content: Any
    ) -> Entries:
        row[CAMERA_COLUMNS.index('enable')] = 'True'
        if spec.labels_of:  # The camera's row named this file before its kind was known.
            return _entry(spec.labels_of, 'semantic', tag, 'png', content, row)
        return _entry(spec.stem, 'grayscale', tag, ending, content, row)

    def _tag(self, spec: TableSpec, frame: int) -> str:
        """Return the end of an image's name: its frame, and more if that may be taken."""
        self._counts[spec.member] += 1
        latest, repeats = self._latest_frames.get(spec.member, (frame, 0))
        if frame < latest:
            return f'{frame}_late{self._counts[spec.member]}'
        repeats = repeats + 1 if frame == latest else 1
        self._latest_frames[spec.member] = frame, repeats
        return f'{frame}_{repeats}' if repeats > 1 else str(frame)

    @staticmethod
    def _describe(spec: TableSpec, width: int, height: int, has_labels: bool) -> None:
        spec.config = spec.config or {
            'camera_active': True,
            'light_intensity': 0.0,
            'width': str(width),
            'height': str(height),
            'use_semantic': has_labels,
        }

    @staticmethod
    def _by_name(spec: TableSpec, cells: Mapping[str, Any]) -> list[str]:
        spec.columns += [key for key in cells if key not in spec.columns]
        return [to_cell(cells.get(column)) for column in spec.columns]

    def _spec(self, name: str, columns: tuple[str, ...], camera: bool = False) -> TableSpec:
        spec = self._specs.get((name, camera))
        if spec is None:
            owner = self.camera_of_labels.get(name, '') if camera else ''
            stem = self._stem(name, camera and not owner)
            spec = TableSpec(name, stem, list(columns), camera, owner and self._stem(owner, True))
            self._specs[name, camera] = spec
            self._manifest.tables.append(spec)
        return spec

    def _stem(self, name: str, camera: bool) -> str:
        if (name, camera) not in self._stems:
            # Unpacked on macOS or Windows, names that differ only in case would collide.
            taken = {stem.casefold() for key, stem in self._stems.items() if key[1] == camera}
            stem, number = stem_of(name, camera), 1
            while stem.casefold() in taken:
                number += 1
                stem = f'{stem_of(name, camera)}~{number}'
            self._stems[name, camera] = stem
        return self._stems[name, camera]


def _entry(stem: str, kind: str, tag: str, ending: str, content: Any, row: list[str]) -> Entries:
    """Pack an image, and put its name in its row."""
    file_name = f'{stem}_{kind}_{tag}.{ending}'
    row[CAMERA_COLUMNS.index(kind)] = quote(file_name)
    name = f'cameras/{stem}/{kind}/{file_name}'
    return {name: pack_entry(name, content)}


def _points_or_bytes(cloud: Values) -> np.ndarray:
    """Return the data as points if those are exactly its bytes, else as it is."""
    data = np.asarray(cloud['data'], np.uint8)
    with contextlib.suppress(RecordingError, ValueError):
        points = cloud_to_array({**cloud, 'data': data})
        if points.nbytes == data.size and points.flags.c_contiguous and points.dtype.descr:
            return points
    return data
