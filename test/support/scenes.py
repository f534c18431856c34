"""Small recordings made in memory, and ways to look at what is exported from them."""

import numpy as np

from skelarm_recording import Recording
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.streams import ListTable, LoadedCamera


def picture(index, height=32, width=48):
    """Return smooth RGB that tells its index, and that a lossy codec keeps nearly intact."""
    rows, columns = np.mgrid[:height, :width]
    planes = (60 + 2 * columns, 200 - 3 * rows, np.full_like(rows, 20 + 25 * index))
    return np.dstack(planes).astype(np.uint8)


def depth(index):
    """Return millimetres of a flat wall that recedes."""
    return np.full((16, 16), 1000 + 500 * index, np.uint16)


def arm_recording(frames=20):
    """Return two joints at 10 Hz, with a pose, a matrix, two cameras at 2.5 Hz and a record."""
    times = np.arange(frames) / 10
    channels = {
        'q': np.column_stack([np.sin(times), times]),
        'gain': np.arange(frames * 4.0).reshape(frames, 2, 2),
        'late': np.where(times < 0.5, np.nan, 1.0),
        **{'x': times, 'y': 2 * times, 'z': 0 * times},
        **{'roll': 0 * times, 'pitch': 0 * times, 'yaw': times},
    }
    meta = {'q': {'unit': 'rad', 'columns': ['shoulder', 'elbow joint']}}
    shots = np.arange(0, frames, 4)
    return Recording(
        ArrayFrames(times, channels, meta),
        Metadata(task='wave', rate=10.0, start_ns=5),
        cameras={
            '/cam': LoadedCamera('/cam', shots, times[shots], picture),
            '/depth': LoadedCamera('/depth', shots, times[shots], depth),
        },
        tables={
            'control': ListTable(
                ['frame', 'mode', 'speed'], [(2, 'go', 1), (5, None, 0.5), (9, 'stop', None)]
            )
        },
    )


def decoded(path):
    """Return the codec of a video, and the time and RGB pixels of each of its frames."""
    import av

    with av.open(str(path)) as video:
        frames = [(x.time, x.to_ndarray(format='rgb24')) for x in video.decode(video=0)]
        return video.streams.video[0].codec_context.name, *map(list, zip(*frames, strict=True))


def mean_error(one, other):
    """Return the mean difference of two pictures, in grey levels."""
    return np.abs(one.astype(float) - other).mean()
