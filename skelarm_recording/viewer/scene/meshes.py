"""Finding and reading the mesh files that a URDF names. The URDF is not trusted."""

from __future__ import annotations

import contextlib
import io
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.extras import require
from skelarm_recording.viewer.scene.primitives import Triangles

ENDINGS = ('.stl', '.dae', '.obj', '.ply', '.glb')
MAX_FILE_BYTES = 64 << 20
MAX_TOTAL_BYTES = 256 << 20
MAX_TRIANGLES = 4_000_000
#: What a mesh may refer to.
MATERIAL_ENDINGS = ('.mtl', '.png', '.jpg', '.jpeg', '.tga', '.bmp', '.tif', '.tiff')
MAX_TEXTURE_SIDE = 1024
#: As in RViz, glTF is turned upright, and the up axis of a COLLADA file is ignored.
_Y_UP_TO_Z_UP = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1.0]])


class MeshReader:
    """Reads each mesh of one robot once. `folder` is where its URDF came from."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = None if folder is None else Path(folder).absolute()
        self._bytes = 0
        self._triangles = 0
        self._outcomes: dict[str, str] = {}
        #: The meshes that were read, by the name in the URDF.
        self.meshes: dict[str, list[Triangles]] = {}
        #: The materials and textures that meshes name, and that could not be read.
        self.missing_materials: list[str] = []

    def load(self, filename: str, data: bytes | None = None) -> str:
        """Add a mesh to `meshes`. Return '', or why not, as words that follow its name.

        With `data`, the name gives only the format, and no file is read.
        """
        if filename not in self._outcomes:
            try:
                self.meshes[filename] = self._load(filename, data)
                self._outcomes[filename] = ''
            except FormatError as error:
                self._outcomes[filename] = str(error)
        return self._outcomes[filename]

    def _find(self, filename: str) -> Path:
        for candidate in self._candidates(filename):
            if os.path.isfile(candidate):
                # The ending that counts is that of the file itself, not of a link to it.
                path = candidate.resolve()
                if path.suffix.lower() in ENDINGS:
                    return path
        if not filename.lower().endswith(ENDINGS):
            raise FormatError(f'not {", ".join(ENDINGS[:-1])} or {ENDINGS[-1]}')
        raise FormatError('not found through AMENT_PREFIX_PATH or beside the robot file')

    def _candidates(self, filename: str) -> Iterator[Path]:
        folder = self._folder
        scheme, _, rest = filename.rpartition('://')
        if scheme == 'package':
            package, _, inner = rest.partition('/')
            for prefix in filter(None, os.environ.get('AMENT_PREFIX_PATH', '').split(os.pathsep)):
                yield Path(prefix, 'share', package, inner)
            if folder:
                yield from (above / package / inner for above in (folder, *folder.parents))
                yield from (folder / inner, folder.parent / inner)
        elif scheme in ('', 'file'):
            if folder or os.path.isabs(rest):
                yield Path(folder or '', rest)
        else:
            raise FormatError('not on this machine, and nothing is downloaded')
        if folder:
            yield from (folder / inner / Path(rest).name for inner in ('', 'meshes'))

    def _load(self, filename: str, data: bytes | None) -> list[Triangles]:
        if data is None:
            path = self._find(filename)
            materials = _Materials(path.parent, self._read, self.missing_materials)
            return self._parse(self._read(path), path.suffix.lower(), materials)
        if not filename.lower().endswith(ENDINGS):
            raise FormatError(f'not {", ".join(ENDINGS[:-1])} or {ENDINGS[-1]}')
        self._spend(len(data))
        return self._parse(data, Path(filename).suffix.lower(), None)

    def _spend(self, size: int) -> None:
        if size > MAX_FILE_BYTES:
            raise FormatError(f'over {MAX_FILE_BYTES >> 20} MiB')
        if self._bytes + size > MAX_TOTAL_BYTES:
            raise FormatError(f'past the {MAX_TOTAL_BYTES >> 20} MiB that a robot may have')
        self._bytes += size

    def _read(self, path: Path) -> bytes:
        try:
            self._spend(path.stat().st_size)
            return path.read_bytes()
        except OSError as error:
            raise FormatError(f'not readable ({error.strerror})') from error

    def _parse(self, data: bytes, ending: str, materials: _Materials | None) -> list[Triangles]:
        trimesh = require('trimesh', 'scene', 'the scene')
        logging.getLogger('trimesh').setLevel(logging.CRITICAL)
        try:
            # Given bytes and no path, trimesh reaches other files only through the resolver.
            scene = trimesh.load(
                io.BytesIO(data), ending[1:], resolver=materials, force='scene', process=False
            )
            parts = list(self._parts(scene, _Y_UP_TO_Z_UP if ending == '.glb' else np.eye(4)))
        except FormatError:
            raise
        except Exception as error:  # Its parsers raise anything, and may quote the file.
            raise FormatError('damaged') from error
        if not parts:
            raise FormatError('without triangles')
        return parts

    def _parts(self, scene: Any, turn: np.ndarray) -> Iterator[Triangles]:
        for node in scene.graph.nodes_geometry:
            matrix, name = scene.graph[node]
            matrix = turn @ matrix
            mesh = scene.geometry[name]
            if not len(getattr(mesh, 'faces', ())):
                continue
            if self._triangles + len(mesh.faces) > MAX_TRIANGLES:
                raise FormatError(f'past the {MAX_TRIANGLES} triangles that a robot may have')
            self._triangles += len(mesh.faces)
            vertices = (mesh.vertices @ matrix[:3, :3].T + matrix[:3, 3]) * _metres_per_unit(mesh)
            vertices = np.nan_to_num(np.asarray(vertices, np.float32), posinf=0, neginf=0)
            yield self._painted(
                Triangles(vertices, np.asarray(mesh.faces, np.uint32)), mesh.visual
            )

    def _painted(self, part: Triangles, visual: Any) -> Triangles:
        """Return triangles with the texture, colour or vertex colours that their file gives."""
        if visual.kind == 'vertex':
            return part._replace(colours=np.asarray(visual.vertex_colors[:, :3], np.uint8))
        material = getattr(visual, 'material', None)
        uv = getattr(visual, 'uv', None)
        image = getattr(material, 'baseColorTexture', None) or getattr(material, 'image', None)
        # trimesh makes up a grey picture, which has no format, for a mesh that names none.
        if image is not None and image.format and uv is not None and len(uv) == len(part.vertices):
            image.thumbnail((MAX_TEXTURE_SIDE, MAX_TEXTURE_SIDE))
            pixels = np.asarray(image.convert('RGBA'))[::-1]
            self._spend(pixels.nbytes)
            texture = {'width': image.width, 'height': image.height, 'pixels': pixels}
            return part._replace(uv=np.nan_to_num(np.asarray(uv, np.float32)), texture=texture)
        colour = getattr(material, 'baseColorFactor', None)
        if material is not None and 'kd' in getattr(material, 'kwargs', {}):
            colour = material.diffuse
        if colour is None:
            return part
        return part._replace(colour=[*(colour[:3] / 255).tolist(), 1.0])


class _Materials:
    """Gives trimesh the pictures and ``.mtl`` files that a mesh in `folder` names.

    They must lie under the folder above it, where packages keep ``materials`` beside ``meshes``.
    """

    def __init__(self, folder: Path, read: Callable[[Path], bytes], missing: list[str]) -> None:
        self._folder = folder
        self._read = read
        self._missing = missing

    def get(self, name: str) -> bytes:
        """Return a file's bytes. FileNotFoundError if it is absent, or may not be read."""
        named = Path(name.strip().replace('\\', '/'))
        for candidate in (named, named.name, Path('../materials/textures', named.name)):
            path = (self._folder / candidate).resolve()
            is_allowed = path.suffix.lower() in MATERIAL_ENDINGS
            if is_allowed and path.is_relative_to(self._folder.parent) and os.path.isfile(path):
                with contextlib.suppress(FormatError):
                    return self._read(path)
        if name not in self._missing:
            self._missing.append(name)
        raise FileNotFoundError(name)

    __getitem__ = get


def _metres_per_unit(mesh: Any) -> float:
    """Return the unit that a COLLADA file states, which trimesh gives as ``0.001 * meters``."""
    factor, times, _ = (mesh.units or '').partition('*')
    return float(factor) if times else 1.0
