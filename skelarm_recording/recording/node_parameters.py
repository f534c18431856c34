"""The values of other nodes' parameters, without their secrets."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.cdr import LITTLE_ENDIAN_CDR, decode, encode
from skelarm_recording.messages.schema import Schema
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import Values
from skelarm_recording.recording.secrecy import is_plain, names_secret_number, names_secret_text

PARAMETER_EVENT = 'rcl_interfaces/msg/ParameterEvent'
SECRET_LEFT_OUT = '(left out: it may be a secret)'
ALL_LEFT_OUT = '(left out: node_parameters is false)'
#: A longer value, such as a robot description, is left out.
MAX_VALUE_ITEMS = 10_000

_PARAMETER = 'rcl_interfaces/msg/Parameter'
_VALUE = 'rcl_interfaces/msg/ParameterValue'
_SET_RESULT = 'rcl_interfaces/msg/SetParametersResult'
_GET_EVENT = 'rcl_interfaces/srv/GetParameters_Event'
#: The fields of a ``ParameterValue``, in the order of the numbers of its ``type``, from 1.
_EMPTY_FIELDS: Values = {
    'bool_value': False,
    'integer_value': 0,
    'double_value': 0.0,
    'string_value': '',
    'byte_array_value': (),
    'bool_array_value': (),
    'integer_array_value': (),
    'double_array_value': (),
    'string_array_value': (),
}
_FIELDS = list(_EMPTY_FIELDS)
_STRING_TYPE = _FIELDS.index('string_value') + 1
_NUMBER_FIELDS = ('integer_value', 'double_value', 'integer_array_value', 'double_array_value')
#: How many calls of ``get_parameters`` are remembered, to give each reply its names.
_MAX_REQUESTS = 256

#: Gives a field of a ``ParameterValue`` by its name.
FieldReader = Callable[[str], Any]


def stored_value(name: str, field_of: FieldReader) -> Any:
    """Return what is stored of a ``ParameterValue``, given its fields. None if it is not set."""
    field = _field_in_use(field_of)
    if field is None:
        return None
    value = field_of(field)
    is_single = isinstance(value, bool | int | float)
    if not is_single and len(value) > MAX_VALUE_ITEMS:
        return f'(left out: its length is {len(value)})'
    if _may_be_secret(name, field_of):
        return SECRET_LEFT_OUT
    if is_single or isinstance(value, str):
        return value
    return _as_list(value)


def changed_values(event: Values) -> dict[str, Any]:
    """Return the values of a ``ParameterEvent`` by name, with None for a deleted parameter."""
    values = {}
    for item in (*event['new_parameters'], *event['changed_parameters']):
        values[item['name']] = stored_value(item['name'], item['value'].get)
    for item in event['deleted_parameters']:
        values[item['name']] = None
    return values


class ParameterScreen:
    """Withholds values in each message that carries parameters: events, service calls and others.

    Parameters
    ----------
    keeps_harmless
        False withholds every value.
    """

    def __init__(self, keeps_harmless: bool = True) -> None:
        self._keeps_harmless = keeps_harmless
        self._sentence = SECRET_LEFT_OUT if keeps_harmless else ALL_LEFT_OUT
        self._requested: dict[tuple[str, bytes, int], list[str]] = {}

    def without_secrets(self, batch: Batch) -> Batch:
        """Return a batch with a sentence for each withheld value. The rest keep their bytes."""
        topic = batch.topic
        # The text is looked at first, so that a definition that does not parse stops nothing here.
        is_candidate = 'Parameter' in topic.definition or topic.type in (_VALUE, _SET_RESULT)
        if not is_candidate or not _contains(topic.schema, (_VALUE, _SET_RESULT)):
            return batch
        payloads = [self._screened(payload, topic) for payload in batch.payloads]
        return Batch(topic, payloads, batch.table)

    def _screened(self, payload: bytes, topic: Topic) -> bytes:
        schema = topic.schema
        try:
            message = decode(payload, schema)
        except FormatError:
            # Its text cannot be judged. What is left is still counted as malformed.
            return LITTLE_ENDIAN_CDR
        if schema.name == _GET_EVENT:
            values = self._values_of_reply(topic.name, message)
        else:
            values = _named_values(message, schema)
        is_changed = False
        for name, value in values:
            if self._is_withheld(name, value):
                value.update(_EMPTY_FIELDS, type=_STRING_TYPE, string_value=self._sentence)
                is_changed = True
        for _, result in _nested(message, schema, (_SET_RESULT,)):
            if result['reason']:  # A node that refuses a value often quotes it.
                result['reason'] = self._sentence
                is_changed = True
        return encode(message, schema) if is_changed else payload

    def _is_withheld(self, name: str | None, value: Values) -> bool:
        if _may_be_secret(name, value.__getitem__):
            return True
        return not self._keeps_harmless and value['type'] != 0

    def _values_of_reply(self, topic: str, event: Values) -> Iterator[tuple[str | None, Values]]:
        """Yield the values of a reply of ``get_parameters``, whose names are in the request."""
        call = (topic, bytes(event['info']['client_gid']), event['info']['sequence_number'])
        for request in event['request']:
            self._requested[call] = request['names']
            if len(self._requested) > _MAX_REQUESTS:
                del self._requested[next(iter(self._requested))]
        for response in event['response']:
            names = self._requested.get(call, [])
            is_named = len(names) == len(response['values'])
            for index, value in enumerate(response['values']):
                yield (names[index] if is_named else None), value


@functools.lru_cache(maxsize=8192)
def _contains(schema: Schema, kinds: tuple[str, ...]) -> bool:
    """Return whether a type is one of `kinds`, or has one at any depth."""
    inner = (field.type for field in schema.fields if isinstance(field.type, Schema))
    return schema.name in kinds or any(_contains(each, kinds) for each in inner)


def _nested(
    message: Values, schema: Schema, kinds: tuple[str, ...]
) -> Iterator[tuple[str, Values]]:
    """Yield the type and the values of the outermost messages of `kinds` within a message."""
    if schema.name in kinds:
        yield schema.name, message
        return
    for field in schema.fields:
        if isinstance(field.type, Schema) and _contains(field.type, kinds):
            content = message[field.name]
            for item in [content] if field.length is None else content:
                yield from _nested(item, field.type, kinds)


def _named_values(message: Values, schema: Schema) -> Iterator[tuple[str | None, Values]]:
    """Yield each ``ParameterValue`` in a message, with its name if it has one."""
    for kind, found in _nested(message, schema, (_PARAMETER, _VALUE)):
        if kind == _PARAMETER:
            yield found['name'], found['value']
        else:
            yield None, found


def _field_in_use(field_of: FieldReader) -> str | None:
    number = field_of('type')
    return _FIELDS[number - 1] if 1 <= number <= len(_FIELDS) else None


def _may_be_secret(name: str | None, field_of: FieldReader) -> bool:
    """Judge a ``ParameterValue``. A `name` of None is not known, and so may be any."""
    # A message carries every field, whichever its type says is in use.
    texts = [field_of('string_value'), *field_of('string_array_value')]
    if len(data := field_of('byte_array_value')):
        texts.append(bytes(_as_list(data)).decode('latin-1'))
    if any(texts):
        return name is None or names_secret_text(name) or not all(map(is_plain, texts))
    if _field_in_use(field_of) in _NUMBER_FIELDS:
        return name is None or names_secret_number(name)
    return False


def _as_list(items: Any) -> list[Any]:
    """Return an array as `decode` or rclpy gives it. rclpy makes ``bytes`` of each byte."""
    if isinstance(items, np.ndarray):
        return items.tolist()
    return [ord(item) if isinstance(item, bytes) else item for item in items]
