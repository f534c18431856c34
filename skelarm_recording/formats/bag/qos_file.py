"""rosbag2's file of QoS overrides: a YAML map from each topic to some of its policies."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from skelarm_recording.errors import ParameterError
from skelarm_recording.formats.bag.qos import DURATIONS, POLICY_NAMES, QosProfile
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.text import read_yaml

_MAX_NUMBER = 2**63 - 1


def read_qos_file(path: str | Path) -> dict[str, dict[str, Any]]:
    """Return, by topic, the fields of `QosProfile` that a file sets.

    Raises
    ------
    ParameterError
        If the file cannot be read, or has an unknown policy or value.
    """
    try:
        topics = read_yaml(path)
        if not isinstance(topics, dict):
            raise ValueError('it must map topics to their policies')
        return {_absolute(topic): _policies(topic, given) for topic, given in topics.items()}
    except ValueError as error:
        raise ParameterError(f'the QoS file {path}: {error}') from error


def _absolute(topic: Any) -> str:
    return '/' + str(topic).removeprefix('/')


def _policies(topic: Any, given: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ValueError(f'{topic} must have policies, such as "reliability: best_effort"')
    for name in given:
        if name not in QosProfile._fields:
            known = ', '.join(QosProfile._fields)
            raise ValueError(f'{topic} has the policy {name}, which is not among {known}')
    return {name: _value(f'{name} of {topic}', name, value) for name, value in given.items()}


def _value(label: str, name: str, value: Any) -> Any:
    if name in POLICY_NAMES:
        names = POLICY_NAMES[name].split()
        usable = [each for each in names if each not in ('unknown', 'manual_by_node')]
        if not isinstance(value, str) or value.lower() not in usable:
            raise ValueError(f'{label} must be one of {", ".join(usable)}')
        return names.index(value.lower())
    if name in DURATIONS:
        if not (isinstance(value, dict) and all(_is_count(value.get(k)) for k in ('sec', 'nsec'))):
            raise ValueError(f'{label} must have sec and nsec, as whole numbers from 0')
        return divmod(min(value['sec'] * NS_PER_S + value['nsec'], _MAX_NUMBER), NS_PER_S)
    if name == 'depth':
        if not _is_count(value) or value >= 2**31:
            raise ValueError(f'{label} must be a whole number from 0')
    elif not isinstance(value, bool):
        raise ValueError(f'{label} must be true or false')
    return value


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0
