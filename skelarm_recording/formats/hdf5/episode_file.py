"""An episode file that grows by rows.

mbodied's ``Replayer`` yields every dataset in the file, so what this package adds is kept in
attributes: `METADATA` and the times on the root, and `ORIGIN` on a dataset.
"""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import WriteError
from skelarm_recording.extras import require
from skelarm_recording.formats.stored_metadata import metadata_to_dict
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.steps import Key, Slot

METADATA = 'skelarm_recording'
#: JSON of the ``name`` that a dataset had in its recording, its ``rank``, ``meta`` and ``camera``.
ORIGIN = 'origin'
#: An attribute holds at most 64 KiB, so the times are spread over ``times_0``, ``times_1``...
TIMES = 'times_{}'
TIMES_PER_ATTRIBUTE = 8000
_CHUNK_BYTES = 32 << 10
_INDEX_CACHE_BYTES = 1 << 18


class EpisodeFile:
    """Makes the file, or adds to one of its own. Rows count once `flush` has stored ``size``.

    With `flat_memory`, HDF5 keeps neither the times nor its indexes in memory. It then writes
    indexes between flushes too, so that is only for a file that need not outlive a kill.
    """

    def __init__(self, path: Path, metadata: Metadata, flat_memory: bool = False) -> None:
        self._h5py = require('h5py', 'hdf5', 'Writing HDF5')
        self.path = path
        self._datasets: dict[Key, Any] = {}
        with self._write_errors():
            # Before the format of 1.8, attributes are in the root's header, which stays loaded.
            versions = ('v108', 'v108') if flat_memory else None
            # With no chunk cache a write fails where it is made, and not in a destructor.
            self._file = self._h5py.File(path, 'a', rdcc_nbytes=0, libver=versions)
            if flat_memory:
                cache = self._file.id.get_mdc_config()
                cache.set_initial_size = True
                cache.initial_size = cache.min_size = cache.max_size = _INDEX_CACHE_BYTES
                self._file.id.set_mdc_config(cache)
            attributes = self._file.attrs
            self.size = int(attributes.get('size', 0))
            if METADATA not in attributes:
                attributes[METADATA] = json.dumps(metadata_to_dict(metadata), default=str)
            part, filled = divmod(self.size, TIMES_PER_ATTRIBUTE)
            self._times: list[float] = list(attributes.get(TIMES.format(part), ()))[:filled]

    @contextlib.contextmanager
    def _write_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError) as error:
            raise WriteError(f'cannot write {self.path}: {error}') from error

    def add_group(self, name: str) -> None:
        """Make a root group, which gives every step a place for it even if it stays empty."""
        self._file.require_group(name).attrs['space_type'] = 'Dict'

    def add_slots(self, slots: Mapping[Key, Slot]) -> None:
        """Make the datasets that are not there yet. Floats are NaN where nothing is written."""
        for key in [key for key in slots if key not in self._datasets]:
            name = '/'.join(key)
            slot = slots[key]
            with self._write_errors():
                if name not in self._file:
                    for depth in range(1, len(key)):
                        self.add_group('/'.join(key[:depth]))
                    self._create(name, slot).attrs.update(slot.attributes)
                self._datasets[key] = self._file[name]

    def _create(self, name: str, slot: Slot) -> Any:
        dtype = self._h5py.string_dtype() if slot.dtype is None else slot.dtype
        item = tuple(max(length, 1) for length in slot.shape)
        return self._file.create_dataset(
            name,
            (self.size, *slot.shape),
            dtype,
            maxshape=(None, *(length or None for length in slot.shape)),
            chunks=(min(max(1, _CHUNK_BYTES // (dtype.itemsize * math.prod(item))), 512), *item),
            fillvalue=np.nan if dtype.kind == 'f' else None,
        )

    def append(self, times: Any, columns: Mapping[Key, Any]) -> None:
        """Add a row for each time, from arrays or lists that have a value for each."""
        end = self.size + len(times)
        with self._write_errors():
            for key, dataset in self._datasets.items():
                dataset.resize(end, axis=0)
                if key in columns and dataset.size:
                    dataset[self.size : end] = np.asarray(columns[key], dataset.dtype)
        self.size = end
        self._times += np.asarray(times, float).tolist()

    def put(self, key: Key, row: int, value: np.ndarray) -> None:
        """Set one cell of a row that `append` has added."""
        with self._write_errors():
            self._datasets[key][row] = value

    def flush(self) -> None:
        """Hand all rows to the operating system, so that they outlive this process."""
        with self._write_errors():
            self._file.flush()
            part = (self.size - len(self._times)) // TIMES_PER_ATTRIBUTE
            for first in range(0, len(self._times), TIMES_PER_ATTRIBUTE):
                # An attribute of constant size is rewritten in place.
                times = np.full(TIMES_PER_ATTRIBUTE, np.nan)
                known = self._times[first : first + TIMES_PER_ATTRIBUTE]
                times[: len(known)] = known
                self._file.attrs.modify(TIMES.format(part + first // TIMES_PER_ATTRIBUTE), times)
            del self._times[: len(self._times) - self.size % TIMES_PER_ATTRIBUTE]
            self._file.attrs.modify('size', np.int64(self.size))
            self._file.flush()

    def close(self) -> None:
        """Flush and close."""
        with self._write_errors(), self._file:
            self.flush()
