"""Findings and log lines as the page lists them."""

from __future__ import annotations

import bisect
import collections
import math
from collections.abc import Iterable, Sequence
from typing import Any

from skelarm_recording.analysis.findings.finding import Finding
from skelarm_recording.errors import ParameterError
from skelarm_recording.recording.logs import LEVELS, LogLine
from skelarm_recording.viewer.query import Query, Reply, json_reply

#: Each kind has its own limit, so that a flood of errors hides no mark.
MAX_OF_A_KIND = 200
#: How many of a finding's channels a click on it plots.
MAX_CHANNELS = 8
MAX_TEXT = 2000
_LINES_BEFORE = 150
_LINES_AFTER = 50


def finding_rows(findings: Iterable[Finding], shift: float = 0.0) -> list[dict[str, Any]]:
    """Return the first findings of each kind, with `shift` seconds added to their times."""
    rows = []
    counts = collections.Counter[str]()
    for finding in findings:
        counts[finding.kind] += 1
        if counts[finding.kind] > MAX_OF_A_KIND:
            continue
        channels = list(finding.channels[:MAX_CHANNELS])
        if finding.reference:
            channels.append(finding.reference)
        rows.append(
            {
                'time': finding.time + shift,
                'end': finding.end + shift,
                'peak': finding.peak + shift,
                'kind': finding.kind,
                'level': finding.level,
                'text': _shortened(finding.text),
                'channels': channels,
            }
        )
    return rows


def logs_reply(query: Query, lines: Sequence[LogLine], why_none: str) -> Reply:
    """Send the lines around ``time`` that have at least ``level`` and each word of ``text``.

    Parameters
    ----------
    lines
        All of the run's, in order of time.
    why_none
        What the page says if there are none at all.
    """
    level = query.text('level', LEVELS[0])
    words = query.text('text', '').casefold().split()
    if level not in LEVELS:
        raise ParameterError(f'level must be one of {", ".join(LEVELS)}, not {level[:40]!r}')
    time = query.number('time')
    levels = LEVELS[LEVELS.index(level) :]
    kept = [line for line in lines if line.level in levels or line.source == 'mark']
    for word in words:
        kept = [line for line in kept if word in _searched_text(line)]
    past = bisect.bisect_right(kept, time + 1e-6, key=lambda line: line.time)
    # The window moves in steps, so that a page which is playing seldom has a new one to draw.
    middle = math.ceil(past / _LINES_AFTER) * _LINES_AFTER
    first = max(middle - _LINES_BEFORE, 0)
    end = middle + _LINES_AFTER
    note = ''
    if not lines:
        note = why_none
    elif not kept:
        note = 'No line matches.'
    return json_reply(
        {
            'lines': [line._replace(text=_shortened(line.text)) for line in kept[first:end]],
            'earlier': first,
            'later': max(len(kept) - end, 0),
            'note': note,
        }
    )


def _searched_text(line: LogLine) -> str:
    return f'{line.level} {line.node or line.source} {line.text}'.casefold()


def _shortened(text: str) -> str:
    more = len(text) - MAX_TEXT
    return f'{text[:MAX_TEXT]}... and {more:,} more characters' if more > 0 else text
