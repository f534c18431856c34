"""``label``: set or remove the labels of a finished recording."""

from __future__ import annotations

import argparse
from pathlib import Path

from skelarm_recording.cli.printing import print_lines
from skelarm_recording.errors import FormatError
from skelarm_recording.formats.labelling import label_files
from skelarm_recording.formats.lerobot.layout import episode_number, is_dataset
from skelarm_recording.reading.finding import find_recordings
from skelarm_recording.recording.labels import labels_text, parse_labels


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the file and the labels."""
    parser.add_argument('file', metavar='FILE', help='a file, or a prefix for all of its files')
    parser.add_argument(
        'labels', nargs='*', metavar='KEY=VALUE', help='KEY= removes a label; none prints them'
    )


def run(arguments: argparse.Namespace) -> int:
    """Change the labels, and print those that each file then has."""
    changes = parse_labels(arguments.labels)
    given = Path(arguments.file).expanduser()
    if is_dataset(given) or episode_number(given) is not None:
        raise FormatError(f'{given}: a dataset cannot be labelled; label its sources, and convert')
    paths = [given] if given.exists() else find_recordings([given], every_form=True)
    for path, labels in label_files(paths, changes).items():
        print_lines([f'{path}: {labels_text(labels) or "no labels"}'])
    return 0
