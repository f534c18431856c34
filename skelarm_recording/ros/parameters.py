"""Node parameters, declared from the fields of a settings dataclass."""

from __future__ import annotations

import dataclasses
import difflib
import re
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from skelarm_recording.errors import ParameterError
from skelarm_recording.setting import split_list

_Settings = TypeVar('_Settings')
_Callback = Callable[[str, Any], object]
_EXPECTED = {
    bool: 'true or false',
    int: 'a whole number',
    float: 'a number',
    str: 'text',
    tuple: 'a list of names',
}
_BOOLEANS = {'true': True, 'false': False, '1': True, '0': False}

_watchers: weakref.WeakKeyDictionary[Node, dict[str, _Callback]] = weakref.WeakKeyDictionary()


def declare_settings(
    node: Node, settings_class: type[_Settings], defaults: Mapping[str, Any] | None = None
) -> _Settings:
    """Declare a parameter per field, and return the settings that they hold.

    Later changes are refused unless the parameter is given to `watch`.

    Parameters
    ----------
    settings_class
        A dataclass whose fields were made with `setting`.
    defaults
        Values by name. They yield to the ROS arguments, and win over the fields' defaults.

    Raises
    ------
    ParameterError
        If a value is wrong, or a given parameter looks like a misspelling of a known one.
    """
    fields = {field.name: field for field in dataclasses.fields(settings_class)}  # type: ignore
    given = node._parameter_overrides  # Humble has no public way to list them.
    _flag_unknown(node, [name for name in given if not node.has_parameter(name)], list(fields))
    _flag_unused_files(node)
    values = {}
    for name, field in fields.items():
        value = given[name].value if name in given else (defaults or {}).get(name, field.default)
        if name in given and isinstance(field.default, str | tuple):
            value = _as_typed(name, value)
        values[name] = _coerce(name, value, field.default)
    settings = settings_class(**values)
    for name, field in fields.items():
        if not node.has_parameter(name):
            text = field.metadata.get('help', '')
            descriptor = ParameterDescriptor(description=text, dynamic_typing=True)
            node.declare_parameter(name, None, descriptor, ignore_override=True)
        if isinstance(values[name], tuple):  # Left to guess, ROS takes an empty list for bytes.
            node.set_parameters([Parameter(name, Parameter.Type.STRING_ARRAY, list(values[name]))])
        else:
            node.set_parameters([Parameter(name, value=values[name])])
    watchers = _watchers.setdefault(node, {})
    node.add_on_set_parameters_callback(lambda changes: _apply(changes, settings, watchers))
    return settings


def watch(node: Node, names: Iterable[str], callback: _Callback) -> None:
    """Let the parameters `names` change, calling ``callback(name, value)`` once it is checked.

    The callback may refuse a change by raising `ParameterError`.
    """
    _watchers[node].update(dict.fromkeys(names, callback))


def _apply(
    changes: Sequence[Parameter], settings: Any, watchers: Mapping[str, _Callback]
) -> SetParametersResult:
    known = {field.name: field.default for field in dataclasses.fields(settings)}
    try:
        values = {
            change.name: _coerce(change.name, change.value, known[change.name])
            for change in changes
            if change.name in known
        }
        for name, value in values.items():
            if name not in watchers and value != getattr(settings, name):
                raise ParameterError(f'{name} cannot change while the node runs')
        dataclasses.replace(settings, **values)
        for name, value in values.items():
            if name in watchers:
                watchers[name](name, value)
    except ParameterError as error:
        return SetParametersResult(successful=False, reason=str(error))
    return SetParametersResult(successful=True)


def _flag_unknown(node: Node, given: Iterable[str], known: list[str]) -> None:
    for name in given:
        if name in known or name.startswith('qos_overrides.'):
            continue
        if (stem := name.partition('.')[0]) in known:
            raise ParameterError(f'{stem} is a list such as ["a=1", "b=2"], and not a map')
        near = difflib.get_close_matches(name.lower(), [*known, 'use_sim_time'], n=1, cutoff=0.75)
        if near:
            raise ParameterError(f'there is no parameter {name}; did you mean {near[0]}?')
        # A launch file may give the same parameters to all of its nodes.
        node.get_logger().warning(f'ignoring the unknown parameter {name}')


def _flag_unused_files(node: Node) -> None:
    name = node.get_fully_qualified_name()
    for path in map(Path, getattr(node.context, 'params_files', ())):
        try:
            if not path.is_file():  # ROS has emptied a pipe.
                continue
            documents = list(yaml.load_all(path.read_bytes(), yaml.BaseLoader))
        except (OSError, yaml.YAMLError):
            continue  # ROS could read it, and is the judge.
        keys = [key for document in documents for key in _node_keys(document)]
        if not keys:
            node.get_logger().warning(f'the parameter file {path} is empty')
        elif not any(_names_node(key, name) for key in keys):
            node.get_logger().warning(
                f'the parameter file {path} has nothing for {name}, only for {", ".join(keys)}'
            )


def _node_keys(section: Any, prefix: str = '') -> Iterator[str]:
    """Yield the node names and wildcards that have parameters. Namespaces may be nested keys."""
    if not isinstance(section, dict):
        return
    for key, inner in section.items():
        if key != 'ros__parameters':
            yield from _node_keys(inner, f'{prefix}/{key.strip("/")}'.rstrip('/'))
        elif inner:
            yield prefix


def _names_node(key: str, name: str) -> bool:
    pattern = re.escape(key).replace(r'/\*\*', r'(/\w+)*').replace(r'/\*', r'/\w+')
    return re.fullmatch(pattern, name) is not None


def _as_typed(name: str, value: Any) -> Any:
    """Undo YAML's reading of text such as ``on`` or ``007``, where the command line has it."""
    if isinstance(value, bool | int | float):
        for word in reversed(sys.argv):
            key, _, text = word.partition(':=')
            if text and key.rpartition(':')[2] == name:
                return text
    return value


def _coerce(name: str, value: Any, default: Any) -> Any:
    kind = type(default)
    try:
        if kind is tuple:
            return tuple(filter(None, map(_text, _items_of(value))))
        if kind is str:
            return '' if value is None else _text(value)
        if kind is bool:
            return _BOOLEANS[str(value).lower()]
        if not isinstance(value, bool) and (kind is float or float(value).is_integer()):
            return kind(value)
    except (KeyError, TypeError, ValueError):
        pass
    raise ParameterError(f'{name} must be {_EXPECTED[kind]}, not {value!r}')


def _items_of(value: Any) -> Iterable[Any]:
    if value is None:
        return []
    if isinstance(value, str):
        return split_list(value)
    return value if isinstance(value, Iterable) else [value]


def _text(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise TypeError
    return str(value).lower() if isinstance(value, bool) else str(value)
