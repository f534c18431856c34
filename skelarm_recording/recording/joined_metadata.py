"""The metadata and health of several parts, as those of one recording."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.events import join_events
from skelarm_recording.recording.loss_spans import loss_spans
from skelarm_recording.recording.metadata import WENT_SILENT, Metadata, silence_text


def joined_metadata(parts: Sequence[tuple[Metadata, int]], first: Metadata) -> Metadata:
    """Return the metadata of parts, each with its shift in ns. Time starts as `first`'s does."""
    known = [metadata for metadata, _ in parts]
    whole = dataclasses.replace(
        known[0],
        start_ns=first.start_ns,
        urdf=next((own.urdf for own in known if own.urdf), ''),
        complete=all(own.complete for own in known),
        ended_because=known[-1].ended_because,
        topics={k: v for own in known for k, v in own.topics.items()},
        examples={k: v for own in reversed(known) for k, v in own.examples.items()},
        lossy={k: v for own in known for k, v in own.lossy.items()},
        health=_joined_health(parts, first.start_ns),
        notes=list(dict.fromkeys(text for own in known for text in own.notes)),
    )
    join_events(whole, parts)
    return whole


def _joined_health(parts: Sequence[tuple[Metadata, int]], origin_ns: int) -> dict[str, Any]:
    topics: dict[str, dict[str, Any]] = {}
    spans: dict[str, float] = {}
    heard = {
        name
        for metadata, _ in parts
        for name, report in metadata.health.get('topics', {}).items()
        if report['received']
    }
    for metadata, shift_ns in parts:
        seconds = (metadata.start_ns + shift_ns - origin_ns) / NS_PER_S
        for name, report in metadata.health.get('topics', {}).items():
            if not report['received'] and name in heard:  # It could count no loss, and had none.
                report = {**report, 'lost': report.get('lost') or 0}
            total = topics.setdefault(name, {**report, 'gaps': []})
            for key, value in report.items():
                if value is None and not total.get(key):  # An unknown count is not 0.
                    total[key] = None
                elif type(value) is int and name in spans:
                    stays_unknown = not value and total.get(key, 0) is None
                    total[key] = None if stays_unknown else (total.get(key) or 0) + value
            for start, end in report.get('gaps', ()):
                start = round(start + seconds, 9)
                end = round(end + seconds, 9)
                # A gap across a split is in both parts: first its beginning, and then all of it.
                if total['gaps'] and start < total['gaps'][-1][1]:
                    del total['gaps'][-1]
                total['gaps'].append([start, end])
            if losses := [
                {**span, **{key: span[key] + shift_ns for key in ('start_ns', 'end_ns')}}
                for span in loss_spans(report)
            ]:
                total['losses'] = (loss_spans(total) if name in spans else []) + losses
            total['longest_gap'] = max(total['longest_gap'], report['longest_gap'])
            span = report['received'] / report['rate'] if report['rate'] else 0.0
            spans[name] = spans.get(name, 0.0) + span
            total['rate'] = total['received'] / spans[name] if spans[name] else 0.0
    healths = [(metadata.part, metadata.health) for metadata, _ in parts]
    problems = [
        f'part {part}: {text}' for part, own in healths for text in own.get('problems', ())
    ]
    silences = (
        silence_text(name, total['gaps']) for name, total in topics.items() if total['gaps']
    )
    return {
        'topics': topics,
        'dropped_frames': sum(own.get('dropped_frames', 0) for _, own in healths),
        'overload': max(own.get('overload', 0.0) for _, own in healths),
        'problems': [*(text for text in problems if WENT_SILENT not in text), *silences],
    }
