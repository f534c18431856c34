"""The members of an archive: their names, and the manifest that says what each table holds."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.stored_metadata import metadata_from_dict, metadata_to_dict
from skelarm_recording.messages.buffers import Buffer
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recording.frames import STANDARD_CHANNELS
from skelarm_recording.recording.grid_layout import GridLayout
from skelarm_recording.recording.metadata import Metadata

MANIFEST = 'skelarm_recording/manifest.json'
INDEX = 'skelarm_recording/index.npy'
LABELS = 'skelarm_recording/labels.json'
PROGRESS = 'skelarm_recording/progress.json'
GRID = 'skelarm_recording/grid'
MESSAGES = 'skelarm_recording/messages'
MALFORMED = 'skelarm_recording/malformed'
ARCHIVE_VERSION = 3
FRAMES = 'frames.csv'
FRAME_COLUMNS = ('frame', *STANDARD_CHANNELS)
CAMERA_POSE = ('camera_x', 'camera_y', 'camera_z', 'camera_roll', 'camera_pitch', 'camera_yaw')
#: The columns of a camera's table that only a simulator fills.
CAMERA_STATE_COLUMNS = (*CAMERA_POSE, 'light_intensity')
CAMERA_COLUMNS = ('frame', 'enable', *CAMERA_STATE_COLUMNS, 'grayscale', 'semantic')
MAX_TEXT_BYTES = 64 << 20
_MAX_STEM_BYTES = 100


@dataclass
class TableSpec:
    """What one CSV member holds.

    Attributes
    ----------
    name
        The topic, or the name that the user gave.
    stem
        The name as spelt in member names; empty for ``frames.csv``.
    columns
        The header. Columns are only ever added, so earlier rows may be shorter.
    camera
        Whether the table lists images.
    labels_of
        For a semantic stream, the stem of the camera in whose folder its images lie.
    config
        A camera's entry in ``initial.toml``.
    """

    name: str
    stem: str
    columns: list[str]
    camera: bool = False
    labels_of: str = ''
    config: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form, as a copy that later changes do not reach."""
        return {
            'name': self.name,
            'stem': self.stem,
            'columns': list(self.columns),
            'camera': self.camera,
            'labels_of': self.labels_of,
            'config': dict(self.config),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> TableSpec:
        """Read the stored form. KeyError or TypeError if it is malformed."""
        spec = cls(
            name=stored['name'],
            stem=stored['stem'],
            columns=stored['columns'],
            camera=stored.get('camera', False),
            labels_of=stored.get('labels_of', ''),
            config=stored.get('config', {}),
        )
        texts = (spec.name, spec.stem, spec.labels_of, *spec.columns)
        if not all(isinstance(text, str) for text in texts) or not spec.columns:
            raise TypeError('a name is not text')
        if re.search(r'[/\\\0]|^\.', spec.stem) or not isinstance(spec.config, dict):
            raise TypeError(f'{spec.stem!r} is no file name')
        return spec

    @property
    def member(self) -> str:
        """The name of the CSV member."""
        if not self.stem:
            return FRAMES
        if self.camera and not self.labels_of:
            return f'cameras/{self.stem}/{self.stem}_frames.csv'
        return f'custom/{self.stem}.csv'

    @property
    def image_kind(self) -> str:
        """The column that names a camera's own images, which is also their subfolder."""
        return 'semantic' if self.labels_of else 'grayscale'

    @property
    def image_folder(self) -> str:
        """The folder of a camera's own images."""
        return f'cameras/{self.labels_of or self.stem}/{self.image_kind}'


@dataclass
class Manifest:
    """All that is known of an archive without reading its data."""

    metadata: Metadata
    layout: GridLayout = field(default_factory=GridLayout)
    tables: list[TableSpec] = field(default_factory=list)
    version: int = ARCHIVE_VERSION

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form."""
        return {
            **metadata_to_dict(self.metadata),
            'version': self.version,
            'channels': self.layout.to_list(),
            'tables': [spec.to_dict() for spec in self.tables],
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Manifest:
        """Read the stored form. FormatError if it is malformed or of a later version."""
        metadata = metadata_from_dict(stored, ARCHIVE_VERSION)
        try:
            tables = [TableSpec.from_dict(spec) for spec in stored['tables']]
            layout = GridLayout.from_list(stored['channels'])
        except (KeyError, TypeError, ValueError) as error:
            raise FormatError(f'its manifest is malformed ({error})') from error
        return cls(metadata, layout, tables, stored['version'])


def dump_json(value: Any) -> bytes:
    """Return JSON. A value with no JSON form, such as a date in the user's data, becomes text."""
    text = json.dumps(value, default=lambda item: getattr(item, 'tolist', item.__str__)())
    return text.encode()


def load_json(content: Buffer) -> Any:
    """Parse JSON of bounded size and depth."""
    if len(content) > MAX_TEXT_BYTES:
        raise FormatError(f'its manifest is over {MAX_TEXT_BYTES >> 20} MiB')
    try:
        return json.loads(bytes(content))
    except (ValueError, RecursionError) as error:
        raise FormatError(f'its manifest is not JSON ({error})') from error


def member_stem(name: str, camera: bool = False) -> str:
    """Return a name that is safe as part of a path: ``/arm/imu`` gives ``arm-imu``.

    lac-data cuts a record's name at its first dot, so only a camera's name keeps its dots.
    """
    if name.startswith('/'):
        unsafe = r'[^\w/]'
    elif camera:
        unsafe = r'[^\w .-]|^[. ]'
    else:
        unsafe = r'[^\w -]'

    def escape(match: re.Match[str]) -> str:
        return ''.join(f'%{byte:02X}' for byte in match[0].encode(errors='surrogatepass'))

    stem = re.sub(unsafe, escape, name.removeprefix('/')).replace('/', '-') or '%'
    if len(stem.encode()) > _MAX_STEM_BYTES:
        digest = hashlib.sha256(stem.encode()).hexdigest()[:16]
        stem = f'{stem.encode()[: _MAX_STEM_BYTES - 17].decode(errors="ignore")}~{digest}'
    return stem


def block_folders(manifest: Manifest) -> Iterator[tuple[TableSpec, Topic, str]]:
    """Yield each table of a topic with its folder of blocks, and again with its malformed."""
    for number, spec in enumerate(manifest.tables):
        topic = manifest.metadata.topics.get(spec.name)
        if topic and 'arrival' in spec.columns and manifest.version > 1:
            yield spec, topic, f'{MESSAGES}/{number}'
            yield spec, topic, f'{MALFORMED}/{number}'
