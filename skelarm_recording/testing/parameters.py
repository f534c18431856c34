"""A fixture's keyword arguments, as the settings of a node."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from skelarm_recording.errors import ParameterError

_Settings = TypeVar('_Settings')


def names_of(names: str | Sequence[str]) -> tuple[str, ...]:
    """Return one name, or several, as a tuple."""
    return (names,) if isinstance(names, str) else tuple(names)


def settings_from(kind: type[_Settings], node: str, parameters: Mapping[str, Any]) -> _Settings:
    """Make settings, where a list may be given as its one item. ParameterError if one is wrong.

    Parameters
    ----------
    kind
        The dataclass of the settings.
    node
        What an error calls the node.
    parameters
        The values by name.
    """
    defaults = {field.name: field.default for field in dataclasses.fields(kind)}  # type: ignore
    if unknown := sorted(parameters.keys() - defaults.keys()):
        raise ParameterError(f'{node} has no parameter {unknown[0]}')
    values = dict(parameters)
    for name, value in parameters.items():
        if isinstance(defaults[name], tuple):
            values[name] = names_of(value)
    return kind(**values)
