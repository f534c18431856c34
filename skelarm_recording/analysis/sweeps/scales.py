"""The values that settings such as ``labels.speed`` take, as an axis or as colours."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.analysis.plotting.figure_style import COLOURS, plain_label
from skelarm_recording.analysis.sweeps.metrics import MetricValue, value_text
from skelarm_recording.files import natural_key

_MAX_LEGEND_ENTRIES = 12
MAX_TICKS = 30
#: Settings whose largest is this many times their least get a logarithmic axis.
_LOG_RATIO = 100
_UNKNOWN_COLOUR = '#b8c0cc'

#: What one run has for each of some settings.
Settings = tuple[MetricValue | None, ...]


def is_number(value: MetricValue | None) -> bool:
    """Return whether a value is neither a truth, nor text, nor missing."""
    return isinstance(value, float)


def _in_order(settings: Iterable[Settings]) -> list[Settings]:
    """Return each once: numbers ascending, then text in natural order, then what is missing."""

    def rank(value: MetricValue | None) -> tuple[int, Any]:
        if isinstance(value, float | bool):
            return 0, value
        return (2, 0) if value is None else (1, natural_key(Path(value)))

    return sorted(dict.fromkeys(settings), key=lambda values: list(map(rank, values)))


class Palette:
    """A colour for each value of some settings, and the key to those colours."""

    def __init__(self, by: Sequence[str], settings: Iterable[Settings]) -> None:
        from matplotlib import cm, colors

        self._title = ', '.join(by)
        self.groups = _in_order(settings)
        known = [group for group in self.groups if None not in group]
        is_numeric = (
            len(by) == 1 and len(known) > 1 and all(is_number(values[0]) for values in known)
        )
        # The palest part of the map is lost on white.
        shades = cm.ScalarMappable(cmap='viridis').to_rgba(np.linspace(0, 1, 256))[:225]
        ramp = colors.ListedColormap(shades)
        self._scale = None
        if is_numeric and len(self.groups) > _MAX_LEGEND_ENTRIES:
            numbers = np.array(known, float)[:, 0]
            norm = colors.LogNorm if _is_logarithmic(numbers) else colors.Normalize
            self._scale = cm.ScalarMappable(norm(numbers[0], numbers[-1]), ramp)
            chosen = list(self._scale.to_rgba(numbers))
        elif is_numeric or len(known) > len(COLOURS):
            chosen = list(ramp(np.linspace(0, 1, len(known))))
        else:
            chosen = list(COLOURS)
        self._colours = dict(zip(known, chosen, strict=False))

    def colour(self, group: Settings) -> Any:
        """Return that of one of `groups`."""
        return self._colours.get(group, _UNKNOWN_COLOUR)

    def add_key(self, axes: Any, drawn: Iterable[Settings], more: Sequence[Any] = ()) -> None:
        """Put a colour bar or a legend beside a panel. `more` are further entries."""
        from matplotlib.lines import Line2D

        present = set(drawn)
        groups = [group for group in self.groups if group and group in present]
        title = plain_label(self._title) if groups else ''
        if self._scale:
            axes.figure.colorbar(self._scale, ax=axes, label=title, pad=0.01)
            if more:
                axes.legend(handles=more, fontsize=8)
            return
        if len(groups) > _MAX_LEGEND_ENTRIES:
            title += f' ({_MAX_LEGEND_ENTRIES} of {len(groups)})'
            places = np.linspace(0, len(groups) - 1, _MAX_LEGEND_ENTRIES).round().astype(int)
            groups = [groups[place] for place in places]
        handles = [
            Line2D([], [], color=self.colour(group), linewidth=2, label=_settings_text(group))
            for group in groups
        ]
        if handles or more:
            axes.legend(
                handles=[*handles, *more],
                title=title,
                loc='upper left',
                bbox_to_anchor=(1, 1.02),
                frameon=False,
                fontsize=8,
            )


def _settings_text(settings: Settings) -> str:
    return plain_label(', '.join(map(value_text, settings)))


def _is_logarithmic(numbers: np.ndarray) -> bool:
    """Tell steps such as 1, 10, 100 from even ones such as 1, 2, ... 100. They are ascending."""
    if len(numbers) < 3 or numbers[0] <= 0 or numbers[-1] < _LOG_RATIO * numbers[0]:
        return False
    return bool(np.median(numbers) < numbers[-1] / 5)


def place_settings(axes: Any, settings: Iterable[Settings]) -> dict[Settings, float]:
    """Make the x axis for the values of one setting, and return where each of them lies."""
    ordered = _in_order(settings)
    if all(is_number(value) for (value,) in ordered):
        numbers = np.array(ordered, float)[:, 0]
        if _is_logarithmic(numbers):
            axes.set_xscale('log')
        return dict(zip(ordered, numbers.tolist(), strict=True))
    ticks = range(0, len(ordered), math.ceil(len(ordered) / MAX_TICKS))
    labels = [_settings_text(ordered[place]) for place in ticks]
    is_crowded = len(labels) * max(map(len, labels)) > 80
    axes.set_xticks(ticks)
    axes.set_xticklabels(labels, **({'rotation': 40, 'ha': 'right'} if is_crowded else {}))
    axes.set_xlim(-0.5, len(ordered) - 0.5)
    return {values: place for place, values in enumerate(ordered)}
