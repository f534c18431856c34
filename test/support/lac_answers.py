"""Every answer of lac-data-style readers for an archive, as JSON; peers import this too."""

import hashlib

import numpy as np

from support.toolkit_answers import plain


def table_answer(table):
    return {
        'columns': list(table.columns),
        # Text is 'object' before pandas 3.
        'dtypes': [str(dtype).replace('object', 'str') for dtype in table.dtypes],
        'rows': plain([list(row.values()) for row in table.to_dict('records')]),
    }


def image_answers(tables, images):
    for camera, rows in tables.camera_frames.items():
        has_labels = tables.initial['cameras'][camera]['use_semantic']
        for frame in rows['frame'].tolist():
            for kind in ('grayscale', 'semantic') if has_labels else ('grayscale',):
                pixels = images.get_image(camera, frame, kind)
                yield {
                    **{'camera': camera, 'frame': frame, 'kind': kind},
                    **{'shape': list(pixels.shape), 'dtype': str(pixels.dtype)},
                    'sha256': hashlib.sha256(np.ascontiguousarray(pixels)).hexdigest(),
                    'mean': float(pixels.mean()),
                }


def playback_answers(agent, frames):
    for frame in frames:
        yield {
            'frame': frame,
            'mission_time': agent.get_mission_time(),
            'camera_state': {x: bool(agent.get_camera_state(x)) for x in agent.sensors()},
            'light_state': {x: plain(agent.get_light_state(x)) for x in agent.sensors()},
            'has_image': {
                kind: {camera: image is not None for camera, image in images.items()}
                for kind, images in agent.input_data().items()
            },
        }
        agent.step_frame()


def answers(lac, path):
    """Return them in the layout of the reference files."""
    tables = lac.FrameDataReader(path)
    images = lac.CameraDataReader(path)
    frames = tables.frames['frame'].tolist()
    return {
        'metadata': tables.metadata,
        'initial': tables.initial,
        'frames': table_answer(tables.frames),
        'cameras': images.get_cameras(),
        'camera_frames': {name: table_answer(x) for name, x in tables.camera_frames.items()},
        'custom_records': {name: table_answer(x) for name, x in tables.custom_records.items()},
        'images': list(image_answers(tables, images)),
        'playback': list(playback_answers(lac.PlaybackAgent(path), frames)),
    }
