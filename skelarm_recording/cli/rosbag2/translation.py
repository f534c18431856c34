"""The four things that a flag of ``ros2 bag`` can be here, and applying a table of them."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from skelarm_recording.errors import ParameterError

#: What argparse is told of a flag that takes nothing, one word, or several.
SWITCH: Mapping[str, Any] = {'action': 'store_true'}
WORD: Mapping[str, Any] = {'metavar': 'VALUE'}
NAMES: Mapping[str, Any] = {'nargs': '+', 'action': 'extend', 'metavar': 'NAME'}


@dataclass
class TranslatedCommand:
    """A command line in our own terms.

    Attributes
    ----------
    settings, ros_args
        The node's settings that were given, by name, and its ROS arguments.
    given
        The value of each of rosbag2's flags that was given, by its long name.
    notes
        A sentence on each flag that does not do just what it does in rosbag2.
    """

    settings: dict[str, Any]
    ros_args: list[str] = field(default_factory=list)
    given: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, setting: str, items: Iterable[str]) -> None:
        """Add to a setting that is a list."""
        self.settings[setting] = (*self.settings.get(setting, ()), *items)

    def add_ros_args(self, *words: str) -> None:
        """Add ROS arguments, before those that the user gave."""
        self.ros_args[:0] = ['--ros-args', *words, '--']

    def print_notes(self) -> None:
        """Print the notes on standard error."""
        for text in self.notes:
            print(f'note: {text}', file=sys.stderr)


@dataclass(frozen=True)
class Same:
    """A flag that is one of our own too. `names` are the long name and any short one."""

    names: str


@dataclass(frozen=True)
class Mapped:
    """A flag that ``apply(command, value)`` turns into our settings. `options` are argparse's."""

    names: str
    options: Mapping[str, Any]
    help: str
    apply: Callable[[TranslatedCommand, Any], object]


@dataclass(frozen=True)
class Noted:
    """A flag that only tunes rosbag2's insides. `help` says why it changes nothing."""

    names: str
    options: Mapping[str, Any]
    help: str


@dataclass(frozen=True)
class Refused:
    """A flag that cannot be honoured. `help` says what to use instead."""

    names: str
    options: Mapping[str, Any]
    help: str


Flag = Same | Mapped | Noted | Refused


def long_name(flag: Flag) -> str:
    """Return the name by which messages call a flag."""
    return flag.names.split()[0]


def short_forms(table: Sequence[Flag]) -> dict[str, list[str]]:
    """Return the further names that rosbag2 has for our own flags, by their long name."""
    return {long_name(flag): flag.names.split()[1:] for flag in table if isinstance(flag, Same)}


def add_table(parser: argparse.ArgumentParser, table: Sequence[Flag]) -> None:
    """Add the flags that are not our own. The help lists those that do something."""
    group = parser.add_argument_group('flags of ros2 bag')
    for flag in table:
        if not isinstance(flag, Same):
            group.add_argument(
                *sorted(flag.names.split(), key=len),
                dest=long_name(flag),
                default=None,
                help=flag.help if isinstance(flag, Mapped) else argparse.SUPPRESS,
                **flag.options,
            )


def translate(
    table: Sequence[Flag], arguments: argparse.Namespace, settings: Mapping[str, Any]
) -> TranslatedCommand:
    """Return our own `settings`, with what rosbag2's flags add to them, in the table's order.

    Raises
    ------
    ParameterError
        If a flag, or its value, cannot be honoured.
    """
    command = TranslatedCommand(dict(settings), list(arguments.ros_args))
    flags = [flag for flag in table if getattr(arguments, long_name(flag), None) is not None]
    command.given = {long_name(flag): getattr(arguments, long_name(flag)) for flag in flags}
    for flag in flags:
        name = long_name(flag)
        if isinstance(flag, Refused):
            raise ParameterError(f'{name} is not supported: {flag.help}')
        if isinstance(flag, Noted):
            command.notes.append(f'{name} changes nothing: {flag.help}')
        elif isinstance(flag, Mapped):
            try:
                flag.apply(command, command.given[name])
            except ParameterError as error:
                raise ParameterError(f'{name}: {error}') from error
    return command
