"""Where each channel lies in a row of the grid.

A row is the frame number, the time, then every channel's numbers. Places are only ever added, so
rows written before a channel appeared or grew stay valid: they are just shorter.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.recording.frames import FrameBlock

MAX_WIDTH = 1 << 20


@dataclass
class ChannelPlaces:
    """A channel's shape in one frame, and the place of each of its numbers in C order."""

    shape: tuple[int, ...]
    places: list[int] = field(default_factory=list)
    #: Channels are listed by rank, and within a rank in the order that they appeared.
    rank: tuple[int, str] = (0, '')


class _Listing(NamedTuple):
    """A layout's stored form, and copies of all that it was made from."""

    items: list[dict[str, Any]]
    names: list[str]
    ranks: list[tuple[int, str]]
    places: list[list[int]]
    meta: dict[str, dict[str, Any]]


class GridLayout:
    """The channels of a grid, and their ``unit``, ``label`` and ``columns`` in `meta`."""

    def __init__(self) -> None:
        self.width = 2
        self.channels: dict[str, ChannelPlaces] = {}
        self.meta: dict[str, dict[str, Any]] = {}
        self._listing: _Listing | None = None

    @property
    def names(self) -> list[str]:
        """The channels in the order that files list them."""
        return sorted(self.channels, key=lambda name: self.channels[name].rank)

    def add(
        self, name: str, shape: tuple[int, ...], rank: tuple[int, str] = (0, '')
    ) -> ChannelPlaces:
        """Add a channel, with places at the end of the row.

        Parameters
        ----------
        name, shape
            Its name, and its shape in one frame.
        rank
            Files list channels by this, and within a rank in the order that they were added.
        """
        self.channels[name] = ChannelPlaces(shape, self._new_places(math.prod(shape)), rank)
        return self.channels[name]

    def grow(self, name: str, count: int) -> list[int]:
        """Lengthen a one-dimensional channel, and return the new places."""
        channel = self.channels[name]
        places = self._new_places(count)
        channel.places += places
        channel.shape = (len(channel.places),)
        return places

    def _new_places(self, count: int) -> list[int]:
        if self.width + count > MAX_WIDTH:
            raise FormatError(f'a frame cannot have more than {MAX_WIDTH} numbers')
        self.width += count
        return list(range(self.width - count, self.width))

    def stack(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """Join rows, or blocks of rows, into one block that is NaN where they were shorter."""
        width = max(part.shape[-1] for part in parts)
        if all(part.shape == (width,) for part in parts):
            return np.array(parts)
        return np.vstack([_widened(part, width) for part in parts])

    def split(self, rows: np.ndarray, names: Iterable[str]) -> FrameBlock:
        """Return the named channels of a block of rows."""
        rows = _widened(rows, self.width)
        channels = {}
        for name in names:
            places = self.channels[name].places
            first = places[0] if places else 0
            if places == list(range(first, first + len(places))):
                values = rows[:, first : first + len(places)]
            else:
                values = rows[:, places]
            channels[name] = values.reshape(len(rows), *self.channels[name].shape)
        return FrameBlock(rows[:, 0].astype(np.int64), rows[:, 1], channels)

    def narrowed(self, names: Iterable[str]) -> tuple[GridLayout, np.ndarray]:
        """Return a layout of only these channels, and which of our places make up its rows."""
        layout = GridLayout()
        places = [0, 1]
        for name in dict.fromkeys(names):
            channel = self.channels[name]
            first = len(places)
            places += channel.places
            layout.channels[name] = ChannelPlaces(channel.shape, list(range(first, len(places))))
        layout.width = len(places)
        return layout, np.array(places, np.intp)

    def to_list(self) -> list[dict[str, Any]]:
        """Return the stored form, as a copy whose items must not be edited.

        While nothing changes, each call gives the same items, so comparing them is quick too.
        """
        if self._listing is None or not self._is_described_by(self._listing):
            self._listing = self._new_listing()
        return list(self._listing.items)

    def _is_described_by(self, listing: _Listing) -> bool:
        channels = self.channels.values()
        try:
            return (
                listing.names == list(self.channels)
                and listing.ranks == [channel.rank for channel in channels]
                and listing.places == [channel.places for channel in channels]
                and listing.meta == self.meta
            )
        except ValueError:  # The user's `meta` may hold arrays, which do not compare.
            return False

    def _new_listing(self) -> _Listing:
        places = {name: list(channel.places) for name, channel in self.channels.items()}
        meta = {
            name: {
                key: item if isinstance(item, str) else copy.copy(item)
                for key, item in dict(facts).items()
            }
            for name, facts in dict(self.meta).items()
        }
        items = [
            {
                'name': name,
                'shape': list(self.channels[name].shape),
                'places': places[name],
                'meta': meta.get(name, {}),
            }
            for name in self.names
        ]
        ranks = [channel.rank for channel in self.channels.values()]
        return _Listing(items, list(places), ranks, list(places.values()), meta)

    @classmethod
    def from_list(cls, stored: Iterable[dict[str, Any]]) -> GridLayout:
        """Read the stored form. FormatError if it is malformed."""
        layout = cls()
        for item in stored:
            name = str(item['name'])
            shape = tuple(item['shape'])
            places = list(item['places'])
            is_valid = all(type(n) is int and 0 <= n < MAX_WIDTH for n in (*shape, *places))
            if not is_valid or len(shape) > 16 or math.prod(shape) != len(places):
                raise FormatError(f'the layout of channel {name!r} is malformed')
            layout.channels[name] = ChannelPlaces(shape, places)
            layout.width = max(layout.width, max(places, default=0) + 1)
            if item['meta']:
                layout.meta[name] = meta = dict(item['meta'])
                if not all(
                    isinstance(meta.get(k, []), list) for k in ('columns', 'topics', 'names')
                ):
                    raise FormatError(f'the columns of channel {name!r} are no list')
        return layout


def _widened(rows: np.ndarray, width: int) -> np.ndarray:
    if rows.shape[-1] >= width:
        return rows
    wide = np.full((*rows.shape[:-1], width), np.nan)
    wide[..., : rows.shape[-1]] = rows
    return wide
