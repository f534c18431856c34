"""When a topic's messages went missing: the ``losses`` of its health report."""

from __future__ import annotations

import itertools

from skelarm_recording.recording.health import LOSS_KINDS, LossKind, LossSpan, TopicReport

#: The most spans of one topic and kind. Past that, the two nearest become one.
MAX_LOSS_SPANS = 50
_MERGE_NS = 1_000_000_000


def with_loss(spans: list[LossSpan], new: LossSpan) -> list[LossSpan]:
    """Return the spans with a later one added. The counts keep their sum."""
    others = [span for span in spans if span['kind'] != new['kind']]
    alike = [span for span in spans if span['kind'] == new['kind']]
    alike.append(new)
    distances = [b['start_ns'] - a['end_ns'] for a, b in itertools.pairwise(alike)]
    if distances and (distances[-1] <= _MERGE_NS or len(alike) > MAX_LOSS_SPANS):
        nearest = distances.index(min(distances))
        following = alike.pop(nearest + 1)
        alike[nearest] = _merged(alike[nearest], following)
    return sorted([*others, *alike], key=lambda span: span['start_ns'])


def _merged(first: LossSpan, second: LossSpan) -> LossSpan:
    return LossSpan(
        kind=first['kind'],
        count=first['count'] + second['count'],
        start_ns=first['start_ns'],
        end_ns=max(first['end_ns'], second['end_ns']),
    )


def loss_spans(report: TopicReport) -> list[LossSpan]:
    """Return a report's spans. A malformed one is skipped, and its count then has no time."""
    spans = report.get('losses')
    if not isinstance(spans, list):
        return []
    return [span for span in spans if _is_span(span)]


def _is_span(stored: object) -> bool:
    if not isinstance(stored, dict) or stored.get('kind') not in LOSS_KINDS:
        return False
    return all(isinstance(stored.get(key), int) for key in ('start_ns', 'end_ns', 'count'))


def untimed_losses(report: TopicReport) -> dict[LossKind, int]:
    """Return by kind the counts that are in no span, as in the files of earlier releases."""
    counts = {kind: report.get(kind) or 0 for kind in LOSS_KINDS}
    for span in loss_spans(report):
        counts[span['kind']] -= span['count']
    return {kind: count for kind, count in counts.items() if count > 0}
