"""Command-line flags, made from the fields of a node's settings dataclass."""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from skelarm_recording.setting import split_list


def add_flags(
    parser: argparse.ArgumentParser,
    settings_class: Any,
    skip: Collection[str] = (),
    short_forms: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Add ``--field-name`` for each field. A list takes words, commas, or the flag repeated.

    A field's metadata gives its ``help``, and may give a ``metavar``.
    `short_forms` has further names, by the long flag.
    """
    for field in dataclasses.fields(settings_class):
        if field.name in skip:
            continue
        default = field.default
        text = field.metadata.get('help', '')
        options: dict[str, Any] = {'metavar': field.metadata.get('metavar')}
        if isinstance(default, bool):
            options = {'action': argparse.BooleanOptionalAction if default else 'store_true'}
        elif isinstance(default, tuple):
            options.update(nargs='+', action='extend')
        else:
            options['type'] = type(default)
        if default:
            shown = ' '.join(default) if isinstance(default, tuple) else default
            text += f' (default: {"on" if shown is True else shown})'
        long = '--' + field.name.replace('_', '-')
        flags = [*(short_forms or {}).get(long, ()), long]
        parser.add_argument(*flags, default=None, help=text.replace('%', '%%'), **options)


def chosen(arguments: argparse.Namespace, settings_class: Any) -> dict[str, Any]:
    """Return the settings that the command line gave, by field name."""
    values = {}
    for field in dataclasses.fields(settings_class):
        value = getattr(arguments, field.name, None)
        if isinstance(value, list):
            # A label's text may have commas, and the shell has already told the labels apart.
            words = value if field.name == 'labels' else (i for w in value for i in split_list(w))
            value = tuple(words) if value else None
        if value is not None:
            values[field.name] = value
    return values
