"""A float32 image as a deflated TIFF. Pillow's own deflate takes ten times as long."""

from __future__ import annotations

import io

import numpy as np

from skelarm_recording.messages.buffers import deflate_repeats, trial_rows

#: Values of the tags Compression, Predictor, PhotometricInterpretation and SampleFormat.
_UNCOMPRESSED = 1
_DEFLATE = 8
_NO_PREDICTOR = 1
_FLOAT_PREDICTOR = 3
_BLACK_IS_ZERO = 1
_FLOAT = 3


def encode_float_tiff(pixels: np.ndarray, compressed: bool = True) -> bytes:
    """Encode a float32 image of one channel exactly, in one strip."""
    from PIL import TiffImagePlugin as Tiff

    height, width = pixels.shape[:2]
    rows = np.ascontiguousarray(pixels, '<f4').reshape(height, width)
    predictor = _NO_PREDICTOR
    if compressed:
        # Depth that was once whole millimetres repeats its values, which differences would hide.
        trial = trial_rows(rows)
        if len(deflate_repeats(_predicted(trial))) < len(deflate_repeats(trial)):
            predictor = _FLOAT_PREDICTOR
            rows = _predicted(rows)
    strip = deflate_repeats(rows) if compressed else rows.tobytes()

    tags = Tiff.ImageFileDirectory_v2()
    tags[Tiff.IMAGEWIDTH] = width
    tags[Tiff.IMAGELENGTH] = height
    tags[Tiff.BITSPERSAMPLE] = 32
    tags[Tiff.SAMPLEFORMAT] = _FLOAT
    tags[Tiff.PHOTOMETRIC_INTERPRETATION] = _BLACK_IS_ZERO
    tags[Tiff.COMPRESSION] = _DEFLATE if compressed else _UNCOMPRESSED
    tags[Tiff.PREDICTOR] = predictor
    tags[Tiff.ROWSPERSTRIP] = height
    tags[Tiff.STRIPOFFSETS] = 0  # Pillow adds the size of the head.
    tags[Tiff.STRIPBYTECOUNTS] = len(strip)
    head = io.BytesIO()
    tags.save(head)
    return head.getvalue() + strip


def _predicted(rows: np.ndarray) -> np.ndarray:
    """Apply the float predictor: a row's highest bytes come first, each less the byte before."""
    height, width = rows.shape
    highest_first = rows.view(np.uint8).reshape(height, width, 4)[..., ::-1]
    planes = highest_first.transpose(0, 2, 1).reshape(height, -1)
    differences = np.empty(planes.shape, np.uint8)
    differences[:, 0] = planes[:, 0]
    np.subtract(planes[:, 1:], planes[:, :-1], out=differences[:, 1:])
    return differences
