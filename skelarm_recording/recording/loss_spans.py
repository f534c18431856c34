"""When a topic's messages went missing: the ``losses`` of its health report."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

LOSS_KINDS = ('dropped', 'lost', 'damaged', 'overflows', 'stalls')
#: The most spans of one topic and kind. Past that, the two nearest become one.
MAX_LOSS_SPANS = 50
_MERGE_NS = 1_000_000_000

#: A ``kind``, a ``count``, and the clock readings ``start_ns`` and ``end_ns``.
LossSpan = dict[str, Any]


def with_loss(spans: list[LossSpan], new: LossSpan) -> list[LossSpan]:
    """Return the spans with a later one added. The counts keep their sum."""
    own = [*(span for span in spans if span['kind'] == new['kind']), new]
    distances = [b['start_ns'] - a['end_ns'] for a, b in itertools.pairwise(own)]
    if distances and (distances[-1] <= _MERGE_NS or len(own) > MAX_LOSS_SPANS):
        place = distances.index(min(distances))
        first, second = own[place : place + 2]
        count = first['count'] + second['count']
        end_ns = max(first['end_ns'], second['end_ns'])
        own[place : place + 2] = [{**first, 'count': count, 'end_ns': end_ns}]
    others = [span for span in spans if span['kind'] != new['kind']]
    return sorted([*others, *own], key=lambda span: span['start_ns'])


def loss_spans(report: Mapping[str, Any]) -> list[LossSpan]:
    """Return a report's spans. A malformed one is skipped, and its count then has no time."""
    spans = report.get('losses')
    return [
        span
        for span in (spans if isinstance(spans, list) else ())
        if isinstance(span, dict)
        and span.get('kind') in LOSS_KINDS
        and all(isinstance(span.get(key), int) for key in ('start_ns', 'end_ns', 'count'))
    ]


def untimed_losses(report: Mapping[str, Any]) -> dict[str, int]:
    """Return by kind the counts that are in no span, as in the files of earlier releases."""
    counts = {kind: report.get(kind) or 0 for kind in LOSS_KINDS}
    for span in loss_spans(report):
        counts[span['kind']] -= span['count']
    return {kind: count for kind, count in counts.items() if count > 0}
