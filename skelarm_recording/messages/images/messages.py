"""The pixels and encoding of an ``Image`` or a ``CompressedImage``, from its values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from skelarm_recording.messages.images import zstd_images
from skelarm_recording.messages.images.files import decode_compressed, prefix_length
from skelarm_recording.messages.images.pixels import image_to_array


def message_pixels(values: Mapping[str, Any]) -> np.ndarray:
    """Return the pixels, with colour in RGB order. FormatError if there are none."""
    if 'encoding' in values:
        return np.array(image_to_array(values))
    data = bytes(values['data'])
    cut = prefix_length(data, values['format'])
    return decode_compressed(data[cut:], values['format'], data[:cut])


def sent_encoding(values: Mapping[str, Any]) -> str:
    """Return the encoding that a message states, or '' if it must be found from the pixels."""
    if 'encoding' in values:
        return values['encoding'] or ''
    if values.get('format') == zstd_images.FORMAT:
        head = bytes.fromhex(values['prefix']) if 'prefix' in values else values['data'].data
        return zstd_images.stated_encoding(head)
    sent = str(values.get('format', '')).partition(';')[0]
    return sent if sent.startswith('bayer_') or sent in ('16UC1', '32FC1') else ''
