"""How far an estimated path is from a reference: the absolute and the relative pose error."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from skelarm_recording.errors import MetricError
from skelarm_recording.messages.stamps import FOREIGN_NS
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.robot.poses import IDENTITY, compose, invert
from skelarm_recording.sampling.habits import STALE_S
from skelarm_recording.series.lines import Line, in_order
from skelarm_recording.series.poses import Poses

#: Fewer positions than this can be aligned on any others of the same spacing.
_MIN_ALIGNED = 3
#: It is worth a note if more than this share of a path's time lies beyond the pairs.
_UNCOVERED_SHARE = 0.1


def paired_poses(
    estimate: Poses, reference: Poses, within_s: float, notes: list[str]
) -> tuple[Poses, Poses]:
    """Pair each pose of the path that has fewer with the other's nearest, if that is near enough.

    A reference may lose sight of the robot, but an estimate that is not finite has failed.

    Parameters
    ----------
    estimate, reference
        The two paths, which are returned in this order with equal lengths.
    within_s
        The most seconds between the stamps of a pair.
    notes
        Gets a sentence on each kind of pose that is left out.
    """
    failed = estimate.times[~np.isfinite(estimate.values).all(axis=0)]
    if len(failed):
        raise MetricError(
            f'{len(failed)} poses of {estimate.name} are not finite, from {failed[0]:.3f} s'
        )
    is_seen = np.isfinite(reference.values).all(axis=0)
    if not is_seen.all():
        notes.append(f'{np.count_nonzero(~is_seen)} poses of {reference.name} are not finite')
        reference = reference.take(is_seen)
        if not is_seen.any():
            raise MetricError(f'no pose of {reference.name} is finite')
    is_estimate_sparse = len(estimate.times) <= len(reference.times)
    sparse, dense = (estimate, reference) if is_estimate_sparse else (reference, estimate)
    rows, distances = _nearest(_seconds(sparse.stamps_ns), _seconds(dense.stamps_ns))
    is_paired = distances <= within_s
    if not is_paired.any():
        raise _no_pairs(estimate, reference, float(distances.min()), within_s)
    if lone := np.count_nonzero(~is_paired):
        notes.append(
            f'{lone} of {len(rows)} poses of {sparse.name} are left out, as {dense.name} has '
            f'none within {within_s:g} s'
        )
    notes += _uncovered(estimate, reference, sparse.times[is_paired])
    sparse = sparse.take(is_paired)
    dense = dense.take(rows[is_paired])
    return (sparse, dense) if is_estimate_sparse else (dense, sparse)


def _uncovered(estimate: Poses, reference: Poses, paired_times: np.ndarray) -> Iterator[str]:
    """Say so if one path goes on well beyond the pairs, as when the other's node has died."""
    longer = max(estimate, reference, key=lambda poses: np.ptp(poses.times))
    whole = np.ptp(longer.times)
    covered = np.ptp(paired_times)
    if whole - covered > max(STALE_S, _UNCOVERED_SHARE * whole):
        yield (
            f'{estimate.name} and {reference.name} are compared only from '
            f'{paired_times.min():.3f} s to {paired_times.max():.3f} s, and {longer.name} lasts '
            f'{whole:.3f} s'
        )


def _seconds(stamps_ns: np.ndarray) -> np.ndarray:
    """These are rounded as evo's are, so that a tie between two poses falls the same way."""
    seconds, nanoseconds = np.divmod(stamps_ns, NS_PER_S)
    return seconds + nanoseconds * 1e-9


def _nearest(wanted: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the row of the nearest time, the earlier in a tie, and how far away it is."""
    after = times.searchsorted(wanted, 'right')
    before = (after - 1).clip(0)
    after = after.clip(max=len(times) - 1)
    is_after = np.abs(times[after] - wanted) < np.abs(wanted - times[before])
    rows = np.where(is_after, after, before)
    return rows, np.abs(times[rows] - wanted)


def _no_pairs(estimate: Poses, reference: Poses, least_s: float, within_s: float) -> MetricError:
    both = f'{estimate.name} and {reference.name}'
    if least_s * NS_PER_S > FOREIGN_NS:
        return MetricError(f'the stamps of {both} are {least_s:.4g} s apart, as on two clocks')
    return MetricError(
        f'no stamps of {both} are within {within_s:g} s; the nearest are {least_s:.3g} s apart, '
        'and within= allows more'
    )


def absolute_errors(estimate: Poses, reference: Poses, align: bool) -> Line:
    """Return the metres between paired positions, after the best rigid fit if told to `align`."""
    estimated = estimate.values[:3]
    true = reference.values[:3]
    if align:
        if estimated.shape[1] < _MIN_ALIGNED:
            raise MetricError(f'{estimated.shape[1]} pairs of poses are too few to align')
        estimated = estimated - estimated.mean(axis=1, keepdims=True)
        true = true - true.mean(axis=1, keepdims=True)
        estimated = np.einsum('ij,jn->in', _best_rotation(estimated, true), estimated)
    return in_order([Line(estimate.times, np.linalg.norm(estimated - true, axis=0))])


def _best_rotation(estimated: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Kabsch's method, for positions about their means. It never mirrors."""
    left, _, right = np.linalg.svd(np.einsum('in,jn->ij', true, estimated))
    left[:, -1] *= np.sign(np.linalg.det(left @ right))
    return left @ right


def relative_errors(estimate: Poses, reference: Poses, metres: float) -> Line:
    """Return the metres of drift over each stretch of the estimate's path, at its end.

    Parameters
    ----------
    estimate, reference
        As `paired_poses` gives them.
    metres
        The length of a stretch.
    """
    for poses in (estimate, reference):
        if not poses.has_orientation:
            raise MetricError(f'{poses.name} has no orientation, which rpe needs')
    steps = np.linalg.norm(np.diff(estimate.values[:3]), axis=0)
    ends = [0]
    travelled = 0.0
    for row, step in enumerate(steps.tolist(), 1):
        travelled += step
        if travelled >= metres:
            ends.append(row)
            travelled = 0.0
    if len(ends) == 1:
        raise MetricError(f'{estimate.name} travels {travelled:.4g} m, less than {metres:g} m')
    estimated = _motions(estimate.values[:, ends])
    true = _motions(reference.values[:, ends])
    return in_order([Line(estimate.times[ends[1:]], np.linalg.norm(estimated - true, axis=0))])


def _motions(poses: np.ndarray) -> np.ndarray:
    """Return each position as seen from the pose before it. A blank quaternion is no turn."""
    lengths = np.linalg.norm(poses[3:], axis=0)
    poses[3:] = np.where(lengths > 0, poses[3:] / np.where(lengths > 0, lengths, 1), IDENTITY[3:])
    return compose(invert(poses[:, :-1]), poses[:, 1:])[:3]
