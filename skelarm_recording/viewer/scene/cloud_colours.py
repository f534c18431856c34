"""The colours of a cloud's points: its own, or a ramp by height or intensity."""

from __future__ import annotations

import numpy as np

#: '' is a cloud's own colours if it has any, and else height.
COLOURINGS = ('', 'height', 'intensity', 'rgb')
_INTENSITIES = ('intensity', 'intensities', 'reflectivity', 'i')
_STOPS = np.array([(40, 30, 150), (0, 140, 220), (0, 170, 80), (240, 170, 0), (200, 0, 30)])
_RAMP = np.column_stack(
    [np.interp(np.linspace(0, 4, 256), range(5), channel) for channel in _STOPS.T]
).astype(np.uint8)
#: The ramp spans these percentiles, or one reflector would leave all the rest in one colour.
_PERCENTILES = (1, 99)


def cloud_colours(
    fields: np.ndarray, rows: np.ndarray, heights: np.ndarray, colouring: str
) -> tuple[np.ndarray, str]:
    """Return a uint8 row of red, green and blue for each point, and what the colours mean.

    Parameters
    ----------
    fields
        All of the cloud's points, as a structured array.
    rows, heights
        The points that are drawn, and their z in the fixed frame.
    colouring
        One of `COLOURINGS`. If the cloud has no field for it, height is used.
    """
    stored = _stored_colours(fields, rows) if colouring in ('', 'rgb') else None
    if stored is not None:
        return stored, ''
    name = next((name for name in _INTENSITIES if name in (fields.dtype.names or ())), None)
    if colouring == 'intensity' and name:
        colours, low, high = _ramp(fields[name][rows].astype(np.float32))
        return colours, f'{name} {low:.4g} to {high:.4g}'
    colours, low, high = _ramp(heights)
    lack = '' if colouring in ('', 'height') else f'no {colouring} field, so '
    return colours, f'{lack}height {low:.1f} to {high:.1f} m'


def _stored_colours(fields: np.ndarray, rows: np.ndarray) -> np.ndarray | None:
    names = fields.dtype.names or ()
    for name in ('rgb', 'rgba'):
        if name in names and fields.dtype[name].itemsize == 4:
            # PCL packs 0x00RRGGBB into the bits of what it calls a float32.
            packed = fields[name][rows].view(fields.dtype[name].str[0].replace('|', '<') + 'u4')
            return np.column_stack([packed >> 16, packed >> 8, packed]).astype(np.uint8)
    if {'r', 'g', 'b'} <= set(names):
        channels = np.column_stack([fields[name][rows] for name in 'rgb'])
        if channels.dtype.kind == 'f':
            channels = np.nan_to_num(channels) * 255
        return channels.clip(0, 255).astype(np.uint8)
    return None


def _ramp(values: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return colours from blue to red, and the values of those two ends."""
    sample = values[:: len(values) // 4999 + 1]
    sample = sample[np.isfinite(sample)]
    low, high = np.percentile(sample if len(sample) else [0], _PERCENTILES).tolist()
    levels = np.nan_to_num((values - low) * (255 / max(high - low, 1e-6)), copy=False)
    return _RAMP.take(levels.clip(0, 255).astype(np.uint8), axis=0), low, high
