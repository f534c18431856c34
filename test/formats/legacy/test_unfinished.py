"""Unfinished folders and rings that commit 03ab4e8 wrote, and left when it was killed.

Each case has the output folder `left`. Beside it, `expected.json` has what that commit read from a
copy: `recovered` describes each file after ``recover``, and `opened` each name that it could open
before. Never regenerate them.

That commit read less well before ``recover`` than after: it gave the journal's marks twice, and
left out the spool's losses and, of a bag, the spool's messages. `once_recovered` has the values
that differ, and an unfinished folder may give either.

default_files
    Joints, a latched topic, a raw and a compressed camera, marks, labels and transport losses. The
    first second is in the journal, and the rest only in the spool.
parts
    The same with ``split_duration``, killed in its third part.
mcap_alone
    The same as a bag, with messages both in the file `bag` and in the spool.
black_box
    The same in a ring that has turned, with a snapshot that is still open.
lac_recorder
    ``lac.Recorder``, with a camera, its semantic images and custom records.
robot_recorder_lac, robot_recorder_sklog, step_recorder
    ``RobotRecorder`` in both formats, and steps given directly to the file behind it.
"""

import hashlib
import json
import shutil

import numpy as np
import pytest
from support.paths import GOLDEN

from skelarm_recording import RecordingWarning, open_recording

UNFINISHED = GOLDEN / 'unfinished_03ab4e8'
RINGS = ['black_box']
FOLDERS = [
    'default_files',
    'parts',
    'mcap_alone',
    'lac_recorder',
    'robot_recorder_lac',
    'robot_recorder_sklog',
    'step_recorder',
]
COUNTS = ('received', 'stored', 'dropped', 'lost')


def digest_of_bytes(pieces):
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(len(piece).to_bytes(8, 'little'))
        digest.update(piece)
    return digest.hexdigest()


def digest_of_numbers(numbers):
    """Hash the numbers as text, to nine places, so that neither NaN's bits nor -0.0 matter."""
    rounded = np.round(np.asarray(numbers, float), 9) + 0.0
    return digest_of_bytes([repr(rounded.tolist()).encode()])


def describe_topics(run):
    topics = {}
    for name, topic in run.topics.items():
        messages = list(run.messages([name]))
        topics[name] = {
            'type': topic.type,
            'latched': topic.latched,
            'count': len(messages),
            'payloads': digest_of_bytes(bytes(message.data) for message in messages),
            'receive_times': digest_of_bytes(b'%d' % message.receive_ns for message in messages),
        }
    return topics


def describe_cameras(run):
    cameras = {}
    for name in run.cameras:
        camera = run.camera(name)
        images = list(camera)
        if camera.has_semantic:
            images += [camera.semantic(index) for index in range(len(camera))]
        cameras[name] = {
            'count': len(camera),
            'frames': camera.frames.tolist(),
            'pixels': digest_of_bytes(image.tobytes() for image in images),
        }
    return cameras


def describe_records(run):
    records = {}
    for name in run.tables:
        if name not in run.topics:
            records[name] = json.loads(run.table(name).to_json(orient='records'))
    return records


def describe_counts(run):
    counts = {}
    for name, report in run.metadata.health.get('topics', {}).items():
        counts[name] = {key: report.get(key) for key in COUNTS}
    return counts


def describe(run):
    """Return what a recording holds, in the form of `expected.json`."""
    description = {
        'complete': run.metadata.complete,
        'task': run.metadata.task,
        'labels': run.metadata.labels,
        'marks': [[round(time, 9), text] for time, text in run.marks.values.tolist()],
        'counts': describe_counts(run),
        'frames': len(run),
        'times': digest_of_numbers(run.times),
        'channels': {name: digest_of_numbers(run.channel(name)) for name in run.channel_names},
    }
    # A state log stores no messages: it would build them from its frames.
    if run.format != 'sklog':
        description['topics'] = describe_topics(run)
        description['cameras'] = describe_cameras(run)
        description['records'] = describe_records(run)
    return description


def expected_of(case):
    return json.loads((UNFINISHED / case / 'expected.json').read_text())


def copy_of(case, tmp_path):
    return shutil.copytree(UNFINISHED / case / 'left', tmp_path / 'left')


def contents_of(folder):
    return {path: path.read_bytes() for path in folder.rglob('*') if path.is_file()}


@pytest.mark.parametrize('case', FOLDERS + RINGS)
def test_recover_gives_what_the_old_release_gave(case, tmp_path, run_cli):
    folder = copy_of(case, tmp_path)
    expected = expected_of(case)['recovered']

    outcome = run_cli('recover', folder)

    assert outcome.code == 0, outcome.err
    assert sorted(path.name for path in folder.iterdir()) == sorted(expected)
    for name, description in expected.items():
        with open_recording(folder / name) as run:
            assert describe(run) == description, name
            assert not run.warnings


@pytest.mark.parametrize('case', FOLDERS)
def test_an_unfinished_folder_opens_as_it_did_and_is_left_unchanged(case, tmp_path):
    folder = copy_of(case, tmp_path)
    before = contents_of(folder)
    expected = expected_of(case)

    for name, as_opened in expected['opened'].items():
        as_recovered = {**as_opened, **expected['once_recovered'][name]}
        with pytest.warns(RecordingWarning), open_recording(folder / name) as run:
            found = describe(run)
        for key in as_opened:
            assert found[key] in (as_opened[key], as_recovered[key]), (name, key)

    assert contents_of(folder) == before
