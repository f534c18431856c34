"""A planar chain of revolute joints, as a state log stores it."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError, ParameterError


@dataclass(frozen=True)
class Link:
    """A moving link.

    Attributes
    ----------
    length, m, i
        Length in m, mass in kg, and inertia about the centre of mass in kg m^2.
    rgx, rgy
        The centre of mass in the link's frame, in m.
    qmin, qmax
        The limits of the joint at its base, in rad.
    """

    length: float
    m: float
    i: float
    rgx: float = 0.0
    rgy: float = 0.0
    qmin: float = -math.pi
    qmax: float = math.pi


@dataclass(frozen=True)
class Skeleton:
    """A planar arm. It holds no pose: angles are passed in.

    Attributes
    ----------
    links
        The moving links, from the base outward.
    base_length
        The x offset of the first joint, in m.
    """

    links: tuple[Link, ...]
    base_length: float = 0.0

    @property
    def num_joints(self) -> int:
        """The number of joints, one per link."""
        return len(self.links)

    def to_dict(self) -> dict[str, Any]:
        """Return the ``[skeleton]`` table of a state log."""
        links = [
            {
                'length': float(link.length),
                'm': float(link.m),
                'i': float(link.i),
                'rgx': float(link.rgx),
                'rgy': float(link.rgy),
                'qmin': float(link.qmin),
                'qmax': float(link.qmax),
            }
            for link in self.links
        ]
        return {'base_length': float(self.base_length), 'links': links}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Skeleton:
        """Read the ``[skeleton]`` table of a state log, ignoring keys that it does not know.

        Raises
        ------
        FormatError
            If there are no links, or a link lacks a number or has an impossible one.
        """
        tables = stored.get('links') if isinstance(stored, Mapping) else None
        if not isinstance(tables, list | tuple) or not tables:
            raise FormatError('the skeleton has no links')
        links = []
        for index, table in enumerate(tables, 1):
            owner = f'link {index} of the skeleton'
            if not isinstance(table, Mapping):
                raise FormatError(f'{owner} is not a table')
            link = Link(
                length=number(table.get('length'), 'length', owner),
                m=number(table.get('m'), 'm', owner),
                i=number(table.get('i'), 'i', owner),
                rgx=number(table.get('rgx'), 'rgx', owner),
                rgy=number(table.get('rgy'), 'rgy', owner),
                qmin=number(table.get('qmin'), 'qmin', owner),
                qmax=number(table.get('qmax'), 'qmax', owner),
            )
            if not all(map(math.isfinite, (link.length, link.m, link.i, link.rgx, link.rgy))):
                raise FormatError(f'{owner} has an infinite size or mass')
            if link.qmin > link.qmax:
                raise FormatError(f'{owner} has its lower limit above its upper one')
            links.append(link)
        base_length = number(stored.get('base_length', 0.0), 'base_length', 'the skeleton')
        return cls(tuple(links), base_length)

    def forward_kinematics(self, q: Any) -> np.ndarray:
        """Return where each joint is, and then the tip.

        Parameters
        ----------
        q
            Joint angles in rad, shape (..., joints), each relative to the link before.

        Returns
        -------
        numpy.ndarray
            x and y in m, shape (..., joints + 1, 2).

        Raises
        ------
        ParameterError
            If `q` does not have one angle per joint.
        """
        angles = np.asarray(q, np.float64)
        if angles.shape[-1:] != (self.num_joints,):
            raise ParameterError(
                f'the skeleton has {self.num_joints} joints, but q has shape {angles.shape}'
            )
        headings = angles.cumsum(-1)
        lengths = np.array([[link.length] for link in self.links])
        points = np.zeros((*angles.shape[:-1], self.num_joints + 1, 2))
        points[..., 0, 0] = self.base_length
        points[..., 1:, :] = lengths * np.stack([np.cos(headings), np.sin(headings)], -1)
        return points.cumsum(-2)


def number(value: Any, key: str, owner: str) -> float:
    """Return a skeleton's value as a float.

    Parameters
    ----------
    value
        As the file has it; None if it is absent.
    key, owner
        Its key and whose it is, like ``link 2 of the skeleton``, for the FormatError.
    """
    if value is None:
        raise FormatError(f'{owner} has no {key}')
    if isinstance(value, Real) and not isinstance(value, bool):
        with contextlib.suppress(OverflowError):
            if not math.isnan(value):
                return float(value)
    raise FormatError(f'{key} of {owner} must be a number, not {str(value)[:40]!r}')
