"""What ``Image`` and ``CompressedImage`` have in common, given the values of either."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from skelarm_recording.messages.images import image_to_array
from skelarm_recording.messages.pictures import decode_compressed, prefix_length


def message_pixels(values: Mapping[str, Any]) -> np.ndarray:
    """Return the pixels, with colour in RGB order. FormatError if there are none."""
    if 'encoding' in values:
        return np.array(image_to_array(values))
    data = bytes(values['data'])
    cut = prefix_length(data, values['format'])
    return decode_compressed(data[cut:], values['format'], data[:cut])


def sent_encoding(values: Mapping[str, Any]) -> str:
    """Return the encoding of the pixels, or nothing if only they can tell it."""
    sent = values.get('encoding') or str(values.get('format', '')).partition(';')[0]
    is_kept = 'encoding' in values or sent.startswith('bayer_') or sent in ('16UC1', '32FC1')
    return sent if is_kept else ''
