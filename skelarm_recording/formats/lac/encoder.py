"""Encoding messages, images and records as CSV lines and uniquely named tar entries."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.formats.lac.blocks import (
    BLOCK_BYTES,
    WHOLE_MESSAGE,
    best_stride,
    dump_block,
    split_into_blocks,
)
from skelarm_recording.formats.lac.cells import quote, to_cell
from skelarm_recording.formats.lac.index import IndexedData, indexed_entry
from skelarm_recording.formats.lac.manifest import (
    CAMERA_COLUMNS,
    MALFORMED,
    MESSAGES,
    Manifest,
    TableSpec,
    member_stem,
)
from skelarm_recording.formats.lac.topic_columns import (
    column_names,
    csv_rows,
    nested_columns,
    table_columns,
)
from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.clouds.packed import pack_cloud
from skelarm_recording.messages.codecs import Codecs
from skelarm_recording.messages.images.files import encode_picture, picture_size, prefix_length
from skelarm_recording.messages.images.stubs import split_encoded, split_image
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import IMAGE, POINT_CLOUD

#: Images are split into jobs of this size, so that several encoder threads can share them.
_IMAGE_JOB_BYTES = 8 * BLOCK_BYTES
#: The best stride is sought for these blocks of a topic, and then at this interval.
_EARLY_TRIALS = (0, 1, 2, 4, 16)
_TRIAL_INTERVAL = 128


class _ImageCount(NamedTuple):
    """A camera's latest frame, its images in that frame, and all its images."""

    frame: int = 0
    in_frame: int = 0
    total: int = 0


class CsvLines(NamedTuple):
    """Formatted lines of the CSV table `member`. Derived ones can be made again after a kill."""

    member: str
    text: str
    lines: int = 1
    is_derived: bool = False


@dataclass
class EncodingResult:
    """The result of a job.

    Attributes
    ----------
    failures
        The error of each message or image that could not be encoded.
    problem
        Why the rows are missing, if they are.
    """

    rows: list[CsvLines] = field(default_factory=list)
    entries: list[IndexedData] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    problem: str = ''


class EncodingJob(NamedTuple):
    """Work for an encoder thread, which holds `size` bytes of memory until it is done.

    The argument of `work` tells whether to skip compression so as to catch up.
    """

    name: str
    size: int
    work: Callable[[Callable[[], bool]], EncodingResult]
    has_images: bool = True
    messages: int = 1


class ArchiveEncoder:
    """Makes encoding jobs, and adds their tables to the manifest. Not thread-safe.

    Attributes
    ----------
    camera_of_labels
        The camera topic of each semantic topic.
    """

    def __init__(self, manifest: Manifest, codecs: Codecs) -> None:
        self.camera_of_labels: Mapping[str, str] = {}
        self._image_counts: dict[str, _ImageCount] = {}
        self._jobs = 0
        self._manifest = manifest
        self._codecs = codecs
        self._places = {(s.name, s.camera): place for place, s in enumerate(manifest.tables)}
        self._stems = {(s.name, s.camera and not s.labels_of): s.stem for s in manifest.tables}
        self._strides: dict[str, int] = {}
        self._blocks: Counter[str] = Counter()

    def continue_after(self, block: str, spec: TableSpec, batch: Batch, total: int) -> None:
        """Keep new names apart from those of a block that is stored already.

        Parameters
        ----------
        block
            Its name in the archive.
        spec, batch
            Its table, and its messages.
        total
            How many messages that table has so far.
        """
        self._jobs = max(self._jobs, int(PurePosixPath(block).stem) + 1)
        if spec.camera:
            latest = self._image_counts.get(spec.member, _ImageCount()).frame
            latest = max(latest, int(batch.frame.max()))
            self._image_counts[spec.member] = _ImageCount(latest, total, total)

    def record(self, name: str, frame: int, cells: Mapping[str, Any]) -> CsvLines:
        """Return a row of the user's own table."""
        spec = self._spec(name, ['frame'])
        named = {'frame_' if key == 'frame' else str(key): cell for key, cell in cells.items()}
        return CsvLines(spec.member, ','.join(self._by_name(spec, {**named, 'frame': frame})))

    def picture(
        self,
        name: str,
        frame: int,
        pixels: np.ndarray,
        labels: np.ndarray | None,
        cells: Mapping[str, Any],
    ) -> EncodingJob:
        """Return the job for an image given as an array. The arrays must not change.

        Parameters
        ----------
        name, frame
            The camera, and the number of the frame.
        pixels, labels
            The image, and its semantic labels if it has any.
        cells
            The other columns of its row, by name.
        """
        spec = self._spec(name, list(CAMERA_COLUMNS), camera=True)
        self._describe(spec, pixels.shape[1], pixels.shape[0], labels is not None)
        row = self._by_name(spec, {**cells, 'frame': frame, 'enable': True})
        tag = self._tag(spec, frame)

        def work(is_hurried: Callable[[], bool]) -> EncodingResult:
            quality = self._codecs.quality_of(name)
            files = {'grayscale': encode_picture(pixels, quality, is_hurried())}
            if labels is not None:
                files['semantic'] = encode_picture(labels)
            entries = []
            for kind, (ending, content) in files.items():
                file_name = f'{spec.stem}_{kind}_{tag}.{ending}'
                row[CAMERA_COLUMNS.index(kind)] = quote(file_name)
                entries.append(indexed_entry(f'cameras/{spec.stem}/{kind}/{file_name}', content))
            return EncodingResult([CsvLines(spec.member, ','.join(row))], entries)

        return EncodingJob(name, pixels.nbytes + getattr(labels, 'nbytes', 0), work)

    def messages(self, batch: Batch) -> Iterator[EncodingJob]:
        """Yield the jobs that put messages in blocks, in the topic's CSV, and in image files."""
        topic = batch.topic
        self._manifest.metadata.topics.setdefault(topic.name, topic)
        is_new = (topic.name, topic.is_image) not in self._places
        spec = self._spec(topic.name, column_names(topic) if is_new else [], topic.is_image)
        is_malformed = np.zeros(len(batch), bool)
        is_malformed[list(batch.columns.errors)] = True
        if is_malformed.any():
            for part in split_into_blocks(batch.where(is_malformed)):
                yield self._job(_malformed_block, spec, part)
        if is_malformed.all():
            return
        batch = batch.where(~is_malformed)
        if not topic.is_image:
            is_rounded = is_standard(topic, POINT_CLOUD) and self._resolution(topic.name)
            work = self._rounded_clouds if is_rounded else self._block
            yield from (self._job(work, spec, part) for part in split_into_blocks(batch))
            return
        if not spec.config:
            self._describe(spec, *_image_size(batch), topic.name in self.camera_of_labels.values())
        for part in split_into_blocks(batch, _IMAGE_JOB_BYTES):
            tags = [self._tag(spec, frame) for frame in part.frame.tolist()]
            yield self._job(self._images, spec, part, tags)

    def _job(
        self, work: Callable[..., EncodingResult], spec: TableSpec, batch: Batch, *more: Any
    ) -> EncodingJob:
        # A topic's blocks are read in the order of their numbers, whichever job ends first.
        member = f'{self._places[spec.name, spec.camera]}/{self._jobs:06}.bin'
        self._jobs += 1

        def work_or_keep(is_hurried: Callable[[], bool]) -> EncodingResult:
            try:
                return work(spec, member, batch, is_hurried, *more)
            except Exception as error:  # Whatever has failed, the bytes are kept.
                kept = _malformed_block(spec, member, batch)
                return EncodingResult([], kept.entries, [str(error)] * len(batch))

        return EncodingJob(spec.name, batch.size, work_or_keep, spec.camera, len(batch))

    def _block(self, spec: TableSpec, member: str, batch: Batch, _: object) -> EncodingResult:
        count = self._blocks[spec.name]
        if count in _EARLY_TRIALS or not count % _TRIAL_INTERVAL:
            is_cloud = is_standard(batch.topic, POINT_CLOUD)
            points = [max(int(batch.columns['point_step',][0]), 1)] if is_cloud else []
            self._strides[spec.name] = best_stride(batch.payloads, points)
        self._blocks[spec.name] += 1
        return _block_and_rows(spec, member, batch, self._strides.get(spec.name, 1), [])

    def _resolution(self, name: str) -> float:
        """What was rounded before stays as it is, and so packs as small as it did then."""
        return self._manifest.metadata.lossy.get(name, {}).get('resolution', 0.0)

    def _rounded_clouds(
        self, spec: TableSpec, member: str, batch: Batch, _: object
    ) -> EncodingResult:
        resolution = self._resolution(spec.name)
        batch = batch.take(range(len(batch)))
        for row in np.flatnonzero(~batch.has(MessageFlag.ENCODED)).tolist():
            batch.payloads[row] = pack_cloud(batch.payloads[row], batch.topic, resolution)
        batch.mark(MessageFlag.ENCODED, slice(None))
        return _block_and_rows(spec, member, batch, 1, [])

    def _images(
        self,
        spec: TableSpec,
        member: str,
        batch: Batch,
        is_hurried: Callable[[], bool],
        tags: list[str],
    ) -> EncodingResult:
        quality = self._codecs.quality_of(spec.name)
        convert = self._codecs.converter_of(spec.name)
        stem = spec.labels_of or spec.stem
        kind = spec.image_kind
        files = EncodingResult()
        stubs = []
        names = []
        is_encoded = np.ones(len(batch), bool)
        has_file = batch.has(MessageFlag.ENCODED)
        for row, (payload, tag) in enumerate(zip(batch.payloads, tags, strict=True)):
            try:
                if has_file[row]:
                    stub, ending, content = split_encoded(payload, batch.topic)
                else:
                    stub, ending, content = split_image(
                        payload, batch.topic, quality, is_hurried(), convert
                    )
                # The camera's row names the file of its labels before their kind is known.
                name = f'{stem}_{kind}_{tag}.{"png" if spec.labels_of else ending}'
                files.entries.append(indexed_entry(f'{spec.image_folder}/{name}', content))
            except Exception as error:  # No image may stop the recording of the others.
                files.failures.append(str(error))
                is_encoded[row] = False
            else:
                stubs.append(stub)
                names.append(name)
        if files.failures:
            files.entries += _malformed_block(spec, member, batch.where(~is_encoded)).entries
        if stubs:
            encoded = Batch(batch.topic, stubs, batch.table[:, is_encoded])
            block = _block_and_rows(spec, member, encoded, WHOLE_MESSAGE, names)
            files.entries += block.entries
            files.rows = block.rows
            files.problem = block.problem
        return files

    def _tag(self, spec: TableSpec, frame: int) -> str:
        """Return the end of an image's name: the frame, plus a count if that name may be taken."""
        latest, repeats, count = self._image_counts.get(spec.member, _ImageCount(frame))
        if frame > latest:
            repeats = 1
        elif frame == latest:
            repeats += 1
        self._image_counts[spec.member] = _ImageCount(max(frame, latest), repeats, count + 1)
        if frame < latest:
            return f'{frame}_late{count + 1}'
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

    def _spec(self, name: str, columns: list[str], camera: bool = False) -> TableSpec:
        tables = self._manifest.tables
        if (name, camera) not in self._places:
            owner = self.camera_of_labels.get(name, '') if camera else ''
            stem = self._stem(name, camera and not owner)
            self._places[name, camera] = len(tables)
            labels_of = self._stem(owner, True) if owner else ''
            tables.append(TableSpec(name, stem, columns, camera, labels_of))
        return tables[self._places[name, camera]]

    def _stem(self, name: str, camera: bool) -> str:
        if (name, camera) not in self._stems:
            # Unpacked on macOS or Windows, names that differ only in case would collide.
            taken = {stem.casefold() for key, stem in self._stems.items() if key[1] == camera}
            stem = member_stem(name, camera)
            number = 1
            while stem.casefold() in taken:
                number += 1
                stem = f'{member_stem(name, camera)}~{number}'
            self._stems[name, camera] = stem
        return self._stems[name, camera]


def _malformed_block(
    spec: TableSpec, member: str, batch: Batch, _: object = None
) -> EncodingResult:
    return EncodingResult(entries=[indexed_entry(f'{MALFORMED}/{member}', dump_block(batch, 1))])


def _block_and_rows(
    spec: TableSpec, member: str, batch: Batch, stride: int, file_names: list[str]
) -> EncodingResult:
    result = table_rows(spec, batch, file_names)
    result.entries = [indexed_entry(f'{MESSAGES}/{member}', dump_block(batch, stride, file_names))]
    return result


def table_rows(spec: TableSpec, batch: Batch, file_names: list[str]) -> EncodingResult:
    """Return the rows of a topic's table for the messages of a block, or else why not."""
    in_csv = np.flatnonzero(~batch.has(MessageFlag.BETWEEN_FRAMES))
    if not len(in_csv):
        return EncodingResult()
    try:
        is_packed = batch.topic.type == POINT_CLOUD and batch.has(MessageFlag.ENCODED).any()
        points = ['data'] if is_packed else []
        columns = table_columns(batch, spec, file_names, nested_columns(batch.topic) + points)
        text = csv_rows(columns, in_csv)
    except Exception as error:  # The rows are a view of the messages, and must cost none.
        cause = f'{type(error).__name__}: {error}'
        return EncodingResult(problem=f'making the rows of {spec.member} failed ({cause})')
    return EncodingResult([CsvLines(spec.member, text, len(in_csv), is_derived=True)])


def _image_size(batch: Batch) -> tuple[int, int]:
    columns = batch.columns
    if not is_standard(batch.topic, batch.topic.type):
        return 0, 0
    if batch.topic.type == IMAGE:
        return int(columns['width',][0]), int(columns['height',][0])
    data = columns['data',][0].tobytes()
    return picture_size(data[prefix_length(data, columns['format',][0]) :])
