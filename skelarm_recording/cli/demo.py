"""``demo``: record the simulated arm, replay the files, and check what comes back."""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
import sys

from skelarm_recording.cli.main import PROGRAM
from skelarm_recording.demo.checking import first_difference, recorded_difference
from skelarm_recording.demo.robot import TOPICS
from skelarm_recording.errors import RecordingError
from skelarm_recording.formats.naming import (
    ENDINGS,
    free_prefix,
    outputs_of,
    prefix_for,
    with_ending,
)
from skelarm_recording.reading.opening import open_recording
from skelarm_recording.recording.events import find_mark

SECONDS = 4.0
#: The shoulder's torque passes this once in each round of the arm's tour.
TRIGGER = 'tau.shoulder > 14'
BLACK_BOX = ('--black-box=1', '--snapshot-after=0.5', '--formats=lac', f'--snapshot-on={TRIGGER}')


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '-o',
        '--output',
        default='demo',
        help='path prefix of the files, or a folder to put them in (default: demo)',
    )


def run(arguments: argparse.Namespace) -> int:
    from skelarm_recording.ros.demo_robot.round_trip import record_robot, replay_and_listen
    from skelarm_recording.testing.domain import private_domain

    prefix = free_prefix(prefix_for(arguments.output))
    files = outputs_of(prefix, ENDINGS)
    incident = with_ending(free_prefix(with_ending(prefix, '-incident')), ENDINGS['lac'])
    with contextlib.ExitStack() as stack:
        domain = stack.enter_context(private_domain())
        stack.callback(_set_environment, dict(os.environ))
        os.environ.update(domain.env)
        print(f'Recording {SECONDS:g} s of the demo arm, in ROS domain {domain.id}', flush=True)
        record_robot(prefix, SECONDS, incident, BLACK_BOX)
        archive, state_log = (
            stack.enter_context(open_recording(files[k])) for k in ('lac', 'sklog')
        )
        if problem := recorded_difference(archive, state_log):
            raise RecordingError(f'the recording differs from what the robot sent: {problem}')
        print(f'Replaying {archive.path} into a subscriber', flush=True)
        heard = replay_and_listen(files['lac'], [archive.topics[name] for name in TOPICS])

        print(f'\n  {"topic":<22}{"recorded":>9}{"came back":>11}')
        for topic in TOPICS:
            recorded = [message.values for message in archive.messages(topic)]
            print(f'  {topic:<22}{len(recorded):>9}{len(heard[topic]):>11}')
            if problem := first_difference(recorded, heard[topic]):
                raise RecordingError(
                    f'the replay of {topic} differs from the recording: {problem}'
                )
        print('\nEvery field and pixel that came back is what the robot sent.\n')
        print(
            f'  {files["sklog"]}: {len(state_log)} frames, {len(state_log.channel_names)} channels'
        )
        print(f'  {files["lac"]}: the messages and images')
        saved = stack.enter_context(open_recording(incident))
        print(f'\nMeanwhile a black box watched for {TRIGGER}, and the robot set it off:\n')
        time = find_mark(saved.metadata, TRIGGER)
        duration = saved.extent()[1]
        print(f'  {incident}: {duration:.2f} s, with the incident marked at {time:.2f} s')
    print(f'\nNext: {_program()} info {shlex.quote(str(incident))}')
    return 0


def _set_environment(variables: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(variables)


def _program() -> str:
    # `make demo` runs the command from a virtual environment that the user's shell does not have.
    return sys.argv[0] if 'MAKELEVEL' in os.environ else PROGRAM
