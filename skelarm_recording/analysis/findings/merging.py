"""One fault, one finding: consequences are dropped, and repeats and coincidences are merged."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skelarm_recording.analysis.findings.finding import Finding, listed

#: Findings that begin within this many seconds of each other began together.
_TOGETHER_S = 1.0
#: More findings than this of one kind and subject are listed as one.
_MAX_REPEATS = 3
#: A user made these, or they are counted elsewhere, so each stays as it is.
_NEVER_MERGED = ('mark', 'error', 'loss', 'recording')
#: What a fault of a topic makes that topic seem to have as well.
_SEEMING = {'stamps': ('gap', 'jump'), 'frozen': ('jump', 'impact'), 'nan': ('jump', 'impact')}


def by_time(findings: Sequence[Finding]) -> list[Finding]:
    """Return findings in order of time, those with none first."""
    return sorted(findings, key=lambda each: -math.inf if math.isnan(each.time) else each.time)


def condensed(findings: Sequence[Finding], topic_of: dict[str, str]) -> list[Finding]:
    """Return what is left of the findings, in order of time.

    Parameters
    ----------
    topic_of
        The topic that measures each channel.
    """
    faults = [each for each in findings if each.kind in ('gap', 'stamps', 'frozen', 'nan')]
    kept = [each for each in findings if each.kind in _NEVER_MERGED]
    independent = [
        each
        for each in by_time(findings)
        if each.kind not in _NEVER_MERGED
        and not any(_explains(fault, each, topic_of) for fault in faults)
    ]
    return by_time(_without_coincidences(_without_repeats(independent)) + kept)


def _explains(fault: Finding, other: Finding, topic_of: dict[str, str]) -> bool:
    slack = _TOGETHER_S
    if fault.kind == 'stamps' and other.kind == 'tracking' and fault.trace:
        # Joints are compared at their stamps, which are off by up to their greatest age.
        slack += np.nanmax(np.abs(fault.trace.values), initial=0)
    if not fault.time - slack <= other.time <= fault.end + slack:
        return False
    if other.kind == 'tracking':
        return topic_of.get(other.channels[0]) == fault.subject
    if other.kind == 'stuck':  # Odometry that is at fault shows no motion either.
        is_measured_by = any(name.startswith(f'{fault.subject[1:]}.') for name in other.channels)
        return is_measured_by and fault.kind in ('frozen', 'nan')
    if fault.kind == other.kind == 'gap':  # A tf topic is left with the rate of its slow links.
        is_brief = other.end - other.time < 2 * _TOGETHER_S and other.end < fault.end
        return is_brief and ' -> ' in fault.subject and other.subject.endswith('/tf')
    if fault.kind == 'frozen' and other.kind == 'jump':  # Whatever follows it catches up.
        return abs(other.time - fault.end) <= _TOGETHER_S
    return other.subject == fault.subject and other.kind in _SEEMING.get(fault.kind, ())


def _without_repeats(findings: Sequence[Finding]) -> list[Finding]:
    groups: dict[tuple[str, str], list[Finding]] = {}
    for each in findings:
        groups.setdefault((each.kind, each.subject), []).append(each)
    found = []
    for same in groups.values():
        if len(same) <= _MAX_REPEATS:
            found += same
        else:
            text = f'{same[0].text} (the first of {len(same):,} like it)'
            found.append(replace(same[0], end=same[-1].end, text=text))
    return by_time(found)


def _without_coincidences(findings: Sequence[Finding]) -> list[Finding]:
    """Merge findings of one kind that begin and end together, as those of one node do."""
    groups: list[list[Finding]] = []
    for each in findings:
        group = next((earlier for earlier in reversed(groups) if _coincide(earlier, each)), None)
        if group:
            group.append(each)
        else:
            groups.append([each])
    return [group[0] if len(group) == 1 else _merged(group) for group in groups]


def _coincide(group: list[Finding], other: Finding) -> bool:
    first = group[0]
    if first.kind != other.kind or first.kind == 'limit':
        return False
    is_new = all(each.subject != other.subject for each in group)
    begins_with = other.time - first.time <= _TOGETHER_S
    return is_new and begins_with and abs(other.end - first.end) <= 2 * _TOGETHER_S


def _merged(group: list[Finding]) -> Finding:
    # A node's topic says more than the tf link that it also sends; the reverse holds of a jump.
    def is_secondary(each: Finding) -> bool:
        return each.subject.startswith('/') == (each.kind == 'jump')

    lead = min(group, key=is_secondary)
    others = [each.subject for each in group if each is not lead]
    text = f'{lead.text}; likewise {listed(others, 6)}'
    return replace(lead, time=group[0].time, end=max(each.end for each in group), text=text)
