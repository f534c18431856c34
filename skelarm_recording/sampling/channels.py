"""The grid channels of each topic. A *place* is an index into the flat row of a frame."""

from __future__ import annotations

import bisect
from collections.abc import Mapping, Sequence

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recording.frames import JOINT_CHANNELS, STANDARD_CHANNELS
from skelarm_recording.recording.grid_layout import GridLayout
from skelarm_recording.sampling.field_columns import DecodedTopics, FieldColumns
from skelarm_recording.sampling.joint_columns import FIELDS, JointColumns
from skelarm_recording.sampling.standard_columns import STANDARD_FILLS

#: A topic, how many of its messages do not fit the grid, and why.
Rejection = tuple[str, int, Exception]
#: The order of the channels in a grid.
_JOINT_RANK = 0
_STANDARD_RANK = 1
_TOPIC_RANK = 2
_AGE_RANK = 3


class GridChannels:
    """Adds each topic's channels to `layout`, which holds all of their state."""

    def __init__(self, topics: Mapping[str, Topic], layout: GridLayout) -> None:
        self.layout = layout
        self._topics = topics
        self.fields = FieldColumns(layout, _TOPIC_RANK)
        self._age_places: dict[str, int] = {}
        self._joint_types: Mapping[str, str] = {}
        self._joints: dict[str, JointColumns] = {}

    def set_joint_types(self, types: Mapping[str, str]) -> None:
        """Correct the units, given the type of each joint in the URDF."""
        self._joint_types = types
        for joints in self._joints.values():
            joints.describe(types)

    def places_of(self, *channels: str) -> list[int]:
        """Return the places of the named channels, skipping any that do not exist."""
        known = self.layout.channels
        return [place for name in channels if name in known for place in known[name].places]

    def age_place(self, topic: str) -> int:
        """Return the place of a topic in the channel ``age``."""
        if topic not in self._age_places:
            self._age_places[topic] = self._add_age(topic)
        return self._age_places[topic]

    def _add_age(self, topic: str) -> int:
        if 'age' not in self.layout.channels:
            self.layout.add('age', (0,), (_AGE_RANK, 'age'))
            self.layout.meta['age'] = {'unit': 's', 'label': 'age of values', 'columns': []}
        topics = self.layout.meta['age']['columns']
        places = self.layout.channels['age'].places
        # Sorted, so that the order does not depend on which topic published first.
        column = bisect.bisect_left(topics, topic)
        if topics[column : column + 1] != [topic]:
            self.layout.grow('age', 1)
            topics.insert(column, topic)
            places.insert(column, places.pop())
        return places[column]

    def joint_places(self, topic: str, names: Sequence[str], merges: bool) -> np.ndarray:
        """Return rows of places: position, velocity, effort and, in ``q``, age.

        Parameters
        ----------
        topic, names
            A ``JointState`` topic, and the joints of one of its messages.
        merges
            Whether the topic is a part of ``q``. If not, it gets channels under its name.
        """
        key = '' if merges else topic
        if key not in self._joints:
            topic_channels = [f'{topic.lstrip("/")}.{field}' for field in FIELDS]
            channels = JOINT_CHANNELS if merges else topic_channels
            rank = (_JOINT_RANK if merges else _TOPIC_RANK, key)
            self._joints[key] = JointColumns(self.layout, channels, rank, topic)
            if merges:
                self.layout.channels['q_age'].rank = (_AGE_RANK, '')
            else:
                for channel, field in zip(topic_channels, FIELDS, strict=True):
                    self.layout.meta[channel].update(topic=topic, field=field)
        return self._joints[key].places(topic, names, self._joint_types)

    def standard_numbers(
        self, decoded: DecodedTopics, rows: np.ndarray, errors: dict[int, FormatError]
    ) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """Return each topic that fills standard columns: its index, places, and numbers.

        Parameters
        ----------
        decoded, rows
            Some messages, and the indices of those that are each to give a row of numbers.
        errors
            Gets an error for the index of each topic that the grid has no room for.
        """
        if decoded.topics[0].type not in STANDARD_FILLS:
            return []
        names, fill = STANDARD_FILLS[decoded.topics[0].type]

        def field(name: str) -> np.ndarray:
            return decoded.columns[tuple(name.split('.'))][rows].astype(np.float64)

        try:
            with np.errstate(all='ignore'):
                numbers = np.column_stack(fill(field))
        except (KeyError, TypeError, IndexError):  # A type of the same name may have other fields.
            return []
        try:
            owners = [self._owner(name) for name in names]
        except FormatError as error:
            errors.update(dict.fromkeys(range(len(decoded.topics)), error))
            return []
        places = np.array(self.places_of(*names))
        found = []
        for index, topic in enumerate(decoded.topics):
            if topic.name in owners:
                is_filled = np.array(owners) == topic.name
                found.append((index, places[is_filled], numbers[:, is_filled]))
        return found

    def _owner(self, column: str) -> str:
        """Return the one topic that fills a standard column, chosen when it is first needed."""
        if column not in self.layout.channels:
            types = [name for name, (columns, _) in STANDARD_FILLS.items() if column in columns]
            candidates = (topic for topic in self._topics.values() if topic.type in types)
            _, topic = min((types.index(each.type), each.name) for each in candidates)
            rank = (_STANDARD_RANK, f'{list(STANDARD_CHANNELS).index(column):02}')
            self.layout.add(column, (), rank)
            self.layout.meta[column] = {'unit': STANDARD_CHANNELS[column], 'topic': topic}
        return self.layout.meta[column]['topic']
