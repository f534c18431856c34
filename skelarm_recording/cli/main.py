"""Dispatch to a verb, and turn errors into messages."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Collection, Sequence
from types import ModuleType

from skelarm_recording.errors import report_errors

PROGRAM = 'skelarm-recording'

#: Each verb is the module of its name, with ``add_arguments(parser)`` and ``run(arguments)``.
VERBS = {
    'record': 'record ROS topics into a state log and an archive',
    'mark': 'mark this moment in the running recorder',
    'label': 'set or remove the labels of a recording',
    'play': 'republish a recording on a simulated clock',
    'info': 'describe a recording and its health',
    'ls': 'list the runs in a folder, or those that meet a condition',
    'logs': 'print log lines, diagnostics, parameter changes and marks',
    'report': 'write one HTML page on what happened in a run',
    'check': 'exit non-zero if a recording is bad',
    'recover': 'finish a recording that a crash left behind',
    'compare': 'report where two recordings differ',
    'plot': 'draw the channels of a recording',
    'view': 'explore a recording or live topics in a browser',
    'video': 'export a camera, scan, cloud or map as MP4',
    'image': 'export a camera image, scan, cloud or map as PNG',
    'convert': 'convert between recordings, bags, tables and datasets',
    'demo': 'record a simulated arm, replay it and check the result',
}


def main(argv: Sequence[str] | None = None, program: str = PROGRAM) -> int:
    """Run the command and return its exit code. `program` is its name in help and usage."""
    words = list(sys.argv[1:] if argv is None else argv)
    ros_args: list[str] = []
    if '--ros-args' in words:
        first = words.index('--ros-args')
        end = words.index('--', first) + 1 if '--' in words[first:] else len(words)
        ros_args = words[first:end]
        del words[first:end]
    parser = argparse.ArgumentParser(prog=program, description="A robot's flight recorder.")
    completed = words_being_completed()
    add_verbs(parser, completed or words[:1])
    if completed:
        importlib.import_module('argcomplete').autocomplete(parser)
    arguments = parser.parse_args(words, argparse.Namespace(ros_args=ros_args))
    return report_errors(lambda: _module(arguments.verb).run(arguments))


def add_verbs(parser: argparse.ArgumentParser, words: Collection[str]) -> None:
    """Add every verb, and the arguments of those that are among `words`."""
    verbs = parser.add_subparsers(dest='verb', required=True, metavar='VERB')
    for verb, summary in VERBS.items():
        verb_parser = verbs.add_parser(verb, help=summary, description=summary)
        # Only the chosen verb is imported, which keeps the others' libraries out of start-up.
        if verb in words:
            _module(verb).add_arguments(verb_parser)


def words_being_completed() -> list[str]:
    """Return the shell's line if argcomplete started this process for a Tab, or else nothing."""
    return os.environ.get('COMP_LINE', '').split() if '_ARGCOMPLETE' in os.environ else []


def _module(verb: str) -> ModuleType:
    return importlib.import_module(f'skelarm_recording.cli.{verb}')
