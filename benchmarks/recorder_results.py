"""The rows that runs of the recorder give."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Mapping, Sequence

from benchmarks.harness import Result
from benchmarks.recorder_runs import Recorded
from benchmarks.verification import Tally

#: A publisher that is later than this has not sent the workload at its true rate.
_LATE_SECONDS = 0.5


def share_kept(work: str, runs: Iterable[Mapping[str, Tally]]) -> Result:
    """Report the worst topic of the worst run, since a median would hide a loss."""
    tallies = [item for tallies in runs for item in tallies.items()]
    topic, worst = min(tallies, key=lambda item: item[1].share)
    note = ''
    if worst.share < 1:
        note = f'{topic}: {worst.sent} sent, {worst.intact} intact, {worst.repeated} repeated'
    return Result(work, 'least share kept', [worst.share], at_least=1, note=note)


def cpu_over_floor(
    work: str, runs: Sequence[Recorded], floors: Sequence[Recorded], at_most: float | None = None
) -> Result:
    """Report each run's CPU over that of the floor's run beside it, and what makes it doubtful."""
    pairs = zip(runs, floors, strict=True)
    ratios = [ours.run.cpu_seconds / floor.run.cpu_seconds for ours, floor in pairs]
    notes = [f'{_share_of_core(runs):.1%} and {_share_of_core(floors):.1%} of a core']
    floor_share = min(tally.share for floor in floors for tally in floor.tallies.values())
    if floor_share < 1:
        notes.append(f'the floor got only {floor_share:.1%} of a topic')
    late_seconds = max(recorded.run.publisher_late_seconds for recorded in (*runs, *floors))
    if late_seconds > _LATE_SECONDS:
        notes.append(f'the publisher was up to {late_seconds:.1f} s late')
    return Result(work, 'CPU / floor', ratios, at_most, note='; '.join(notes))


def _share_of_core(runs: Sequence[Recorded]) -> float:
    return statistics.median(each.run.cpu_seconds / each.run.sent.seconds for each in runs)
