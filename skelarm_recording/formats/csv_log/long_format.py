"""A table with a row per joint, turned into one with a column per joint."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from skelarm_recording.formats.csv_log.channels import long_titles
from skelarm_recording.formats.csv_log.clock import name_words

_JOINT_TITLE = re.compile(r'(?:joint|jnt|axis|motor|servo|actuator)s?(?:names?|label)?')
#: These may name a row instead, so they count only where their values recur.
_LOOSE_TITLE = re.compile(
    rf'(?:{_JOINT_TITLE.pattern}|j)?(?:names?|id|index|idx|no|nr|num|number)?'
)


class LongFormat(NamedTuple):
    """The column that names a row's joint, and a title with ``{}`` for each column of values."""

    column: int
    titles: dict[int, str]


def names_joints(title: str) -> bool:
    """Return whether a column is titled like ``joint`` or ``Joint name``."""
    return bool(_JOINT_TITLE.fullmatch(''.join(name_words(title))))


def find_long_format(
    numeric: Mapping[int, str],
    textual: Mapping[int, str],
    sample: Sequence[Sequence[str]],
    shares_times: bool,
    joint_columns: Sequence[str],
) -> LongFormat | None:
    """Return how a table has a row per joint, or None if it has not.

    Parameters
    ----------
    numeric, textual
        The titles of the columns of numbers and of text, by index.
    sample
        The cells of the first rows.
    shares_times
        Whether most of those rows have the time of another.
    joint_columns
        The patterns of ``--joint-columns``.
    """
    ranks = {}
    for index, title in {**textual, **numeric}.items():
        word = ''.join(name_words(title))
        cells = [row[index].strip() for row in sample if index < len(row)]
        if index in numeric and not all(cell.isdecimal() for cell in cells):
            continue
        # The first lines may all be one joint's, but then only the title `name` tells so.
        fewest_joints = 1 if word == 'name' else 2
        recurs = fewest_joints <= len(set(cells)) < len(cells)
        if word and _LOOSE_TITLE.fullmatch(word):
            is_sure = _JOINT_TITLE.match(word) and (index in textual or word.startswith('joint'))
            if is_sure or recurs:
                ranks[index] = (2 if is_sure else 1, index in textual)
        elif index in textual and recurs and shares_times:
            ranks[index] = (0, True)
    if not ranks:
        return None
    column = max(ranks, key=ranks.__getitem__)
    titles = long_titles({i: title for i, title in numeric.items() if i != column}, joint_columns)
    return LongFormat(column, titles) if titles else None


def frames_by_time(times: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """Return each row's frame: rows close in time share one, until a joint comes again."""
    period = _shortest_period(times, joints)
    frames = np.empty(len(times), np.int64)
    frame = -1
    start = -math.inf
    previous = -math.inf
    seen = set[int]()
    for row in np.argsort(times, kind='stable'):
        time = times.item(row)
        joint = joints.item(row)
        # Joints that are polled in turn may fill the whole period, but leave no long pause.
        if joint in seen or time - previous >= 0.55 * period or time - start >= 0.99 * period:
            frame += 1
            start = time
            seen = set()
        seen.add(joint)
        frames[row] = frame
        previous = time
    return frames


def _shortest_period(times: np.ndarray, joints: np.ndarray) -> float:
    """Return the usual seconds between the rows of the fastest joint; inf if none recurs."""
    import pandas as pd

    rows = pd.DataFrame({'joint': joints, 'time': times}).drop_duplicates().sort_values('time')
    steps = rows.groupby('joint')['time'].diff()
    return min(steps.groupby(rows['joint']).median().dropna(), default=math.inf)


def frames_by_order(joints: np.ndarray) -> np.ndarray:
    """Return each row's frame in a table that has no times."""
    import pandas as pd

    if (np.diff(joints) < 0).any():
        return frames_by_time(np.zeros(len(joints)), joints)
    # All the rows of one joint come before those of the next.
    return pd.Series(joints).groupby(joints).cumcount().to_numpy()


def wide_rows(
    frames: np.ndarray, times: np.ndarray, joints: np.ndarray, values: np.ndarray
) -> Iterator[tuple[float, list[float]]]:
    """Yield each frame's first time, and its values by column and then by joint.

    A joint with no row keeps its last values, as it does in the recorder.

    Parameters
    ----------
    frames, times, joints
        Each row's frame, its time in seconds, and the number of its joint.
    values
        Shape (rows, columns).
    """
    held = np.full((values.shape[1], joints.max() + 1), math.nan)
    for _, group in itertools.groupby(np.argsort(frames, kind='stable'), frames.item):
        rows = np.fromiter(group, np.int64)
        held[:, joints[rows]] = values[rows].T
        yield float(times[rows].min()), held.ravel().tolist()
