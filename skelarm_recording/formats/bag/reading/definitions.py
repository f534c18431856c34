"""The ``ros2msg`` definition of a bag's topic: embedded, supplied, well known or installed."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from skelarm_recording.errors import FormatError, MissingFileError
from skelarm_recording.extras import require
from skelarm_recording.formats.bag.storage.base import Connection
from skelarm_recording.messages.schema import (
    DTYPES,
    MAX_DEFINITION_CHARS,
    SEPARATOR,
    VARIABLE,
    Field,
    MissingTypeError,
    Schema,
    full_name,
    own_texts,
    parse_schema,
)
from skelarm_recording.messages.standard_types import STANDARD_TYPES, standard_topic
from skelarm_recording.text import decode_text

#: Bags began to embed definitions after this release, and some types have changed since.
DEFAULT_DISTRO = 'humble'
#: The types that ROS 1 messages become. Humble only lacks the last field of ``Range``.
ROS1_TARGET_DISTRO = 'jazzy'
_OLD_TF = 'tf/msg/tfMessage'
#: The ROS 1 types that have another name in ROS 2.
_RENAMED = {
    _OLD_TF: 'tf2_msgs/msg/TFMessage',
    'rosgraph_msgs/msg/Log': 'rcl_interfaces/msg/Log',
    'std_msgs/msg/Time': 'builtin_interfaces/msg/Time',
    'std_msgs/msg/Duration': 'builtin_interfaces/msg/Duration',
    'uuid_msgs/msg/UniqueID': 'unique_identifier_msgs/msg/UUID',
}
FILLER_NAME = 'structure_needs_at_least_one_member'
_USED_TYPE = re.compile(r'(?m)^[ \t]*([\w/]+)')
_BARE_HEADER = re.compile(r'(?m)^[ \t]*Header(?=[ \t\[])')
_HAS_STANDARD_HEADER = re.compile(r'(?m)^MSG:[ \t]*std_msgs/Header\b')
_LITERAL = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
#: IDL that does not affect the fields. Literals match first, so that their content is left alone.
_IDL_EXTRAS = re.compile(
    rf"""(?P<literal>{_LITERAL}|["'].*)
    | \#(?:.*\\\r?\n)*.*                           # an include, guard or pragma
    | //.* | /\*(?s:.*?)(?:\*/|\Z)
    | @[\w:]+\s*\((?:{_LITERAL}|[^()"'])*\)        # an annotation, often pages of comments
    | \ufeff""",
    re.VERBOSE,
)


def type_of(connection: Connection) -> str:
    """Return the ROS 2 name of a connection's type."""
    name = full_name(connection.type) if '/' in connection.type else connection.type
    is_old = connection.serialization == 'ros1' or name == _OLD_TF
    return _RENAMED.get(name, name) if is_old else name


def ros1_definition(connection: Connection) -> str:
    """Return a ROS 1 connection's own fields, whatever ROS 2's type has, in ``ros2msg`` form."""
    return _from_ros1(connection, as_ros2=False)


class Definitions:
    """Finds definitions, given folders or files of the user's ``.msg`` files."""

    def __init__(self, msg_paths: Sequence[Path] = ()) -> None:
        self._supplied: dict[str, Path] = {}
        self._embedded: dict[str, str] = {}
        for path in msg_paths:
            if not path.exists():
                raise MissingFileError(f'--msg-path {path}: no such file or folder')
            for file in sorted(path.rglob('*.msg')) if path.is_dir() else [path]:
                self._supplied.setdefault(f'{_package_of(file)}/msg/{file.stem}', file)

    def add_embedded(self, connections: Iterable[Connection]) -> None:
        """Note a file's definitions, in which a type that another topic lacks may be found."""
        for connection in connections:
            if connection.definition_format == 'ros2msg' and connection.definition:
                self._embedded.setdefault(type_of(connection), connection.definition)

    def of(self, connection: Connection, distro: str) -> str:
        """Return a definition that parses, or raise FormatError with what is lacking."""
        name = type_of(connection)
        text = connection.definition
        if connection.definition_format == 'ros1msg':
            text = _from_ros1(connection, as_ros2=True)
        elif connection.definition_format == 'ros2idl' and text:
            text = self._completed(name, _idl_texts(name, text), distro)
        elif connection.definition_format != 'ros2msg' or not (text or name.endswith('/Empty')):
            text = self._completed(name, {}, distro)
        elif _lacks_a_type(name, text):  # Scripts often embed a type without those that it uses.
            text = self._completed(full_name(name), own_texts(name, text), distro)
        parse_schema(name, text)
        return text

    def _completed(self, name: str, texts: dict[str, str], distro: str) -> str:
        """Return a type's whole definition, looking elsewhere for the types that `texts` lacks."""

        def text_of(used: str) -> str:
            return texts[used] if used in texts else self._find_text(used, distro)

        return _with_dependencies(name, text_of)

    def _embedded_text(self, name: str) -> str | None:
        for root, definition in self._embedded.items():
            with contextlib.suppress(FormatError):
                if name in (texts := own_texts(root, definition)):
                    return texts[name]
        return None

    def _find_text(self, name: str, distro: str) -> str:
        file = self._supplied.get(name)
        if file is None and (text := self._embedded_text(name)) is not None:
            return text
        if file is None and name in _known_types(distro).fielddefs:
            return _msg_text(*_known_types(distro).fielddefs[name])
        prefixes = filter(None, os.environ.get('AMENT_PREFIX_PATH', '').split(os.pathsep))
        installed = (Path(prefix, 'share', f'{name}.msg') for prefix in prefixes)
        file = file or next(filter(Path.is_file, installed), None)
        if file is None and name in STANDARD_TYPES:  # rosbags lacks a few, such as map_msgs.
            return standard_topic('', name).definition.partition(SEPARATOR)[0]
        if file is None:
            raise FormatError(
                f'the bag has no definition of {name}. Source the workspace that has it, or give '
                f'convert --msg-path FOLDER, a folder that holds {name}.msg'
            )
        with file.open('rb') as opened:
            return decode_text(opened.read(4 * MAX_DEFINITION_CHARS + 4))


def _lacks_a_type(name: str, text: str) -> bool:
    try:
        parse_schema(name, text)
    except MissingTypeError:
        return True
    return False


def _package_of(file: Path) -> str:
    """Return the package's name, which in a source tree need not be that of its folder."""
    folder = file.absolute().parent
    for parent in (folder, *folder.parents[:2]):
        with contextlib.suppress(OSError, ElementTree.ParseError):
            if name := ElementTree.parse(parent / 'package.xml').findtext('name', '').strip():
                return name
    return folder.parent.name if folder.name == 'msg' else folder.name


@functools.cache
def _known_types(distro: str) -> Any:
    typesys = require('rosbags.typesys', 'bag', 'Reading a bag')
    stores = typesys.Stores.__members__
    store = stores.get(f'ROS2_{(distro or DEFAULT_DISTRO).upper()}', typesys.Stores.LATEST)
    return typesys.get_typestore(store)


def _msg_text(constants: list, fields: list) -> str:
    """Spell a type that rosbags has parsed as a ``.msg`` file."""

    def spelt(node: Any) -> str:
        kind = node[0].name
        detail = node[1]
        if kind == 'NAME':
            return str(detail).replace('/msg/', '/')
        inner, size = detail
        bound = f'<={size}' if size else ''
        if kind == 'BASE':
            if inner not in (*DTYPES, 'string', 'wstring'):
                raise FormatError(f'the IDL type {inner} has no counterpart in a .msg file')
            return f'{inner}{bound}'
        return f'{spelt(inner)}[{size if kind == "ARRAY" else bound}]'

    lines = [f'{kind} {name}={value}' for name, kind, value in constants]
    lines += [f'{spelt(node)} {name}' for name, node in fields if name != FILLER_NAME]
    return ''.join(' '.join(line.splitlines()) + '\n' for line in lines)


def _with_dependencies(root: str, text_of: Callable[[str], str]) -> str:
    """Follow a type's own text with that of each type that it uses."""
    names = [root]
    sections = []
    for name in names:
        text = text_of(name).rstrip() + '\n'
        title = f'{SEPARATOR}\nMSG: {name.replace("/msg/", "/")}\n'
        sections.append(text if name == root else title + text)
        for word in _USED_TYPE.findall(text):
            if word not in DTYPES and word not in ('string', 'wstring'):
                used = full_name(word, name.partition('/')[0])
                if used not in names:
                    names.append(used)
    return ''.join(sections)


def _from_ros1(connection: Connection, as_ros2: bool) -> str:
    """Describe a ROS 1 type as ROS 2 would: no ``seq``, signed ``byte``, lower-case names.

    With `as_ros2`, each standard type gives way to its successor.
    """
    text = connection.definition
    if _HAS_STANDARD_HEADER.search(text):  # In ROS 1, a bare Header is never the package's own.
        text = _BARE_HEADER.sub('std_msgs/Header', text)
    root = parse_schema(connection.type, text)
    schemas = {root.name: root}
    renamed = _RENAMED if as_ros2 else {}
    standard = _known_types(ROS1_TARGET_DISTRO).fielddefs if as_ros2 else {}

    def line(field: Field, name: str) -> str:
        if isinstance(field.type, Schema):
            schemas[field.type.name] = field.type
            kind = renamed.get(field.type.name, field.type.name).replace('/msg/', '/')
        else:
            kind = {'byte': 'int8', 'char': 'uint8'}.get(field.type, field.type)
        size = {None: '', VARIABLE: '[]'}.get(field.length, f'[{field.length}]')
        return f'{kind}{size} {name}\n'

    def text_of(name: str) -> str:
        if name in standard:
            return _msg_text(*standard[name])
        fields = schemas[name].fields
        if name == 'std_msgs/msg/Header':
            fields = fields[1:]  # ROS 2 has no `seq`.
        lowered = [field.name.lower() for field in fields]
        distinct = len(set(lowered)) == len(lowered)
        return ''.join(line(f, f.name.lower() if distinct else f.name) for f in fields)

    return _with_dependencies(renamed.get(root.name, root.name), text_of)


def _idl_texts(name: str, text: str) -> dict[str, str]:
    """Return the ``.msg`` text of each type in the IDL files that a bag has joined."""
    typesys = require('rosbags.typesys', 'bag', 'Reading a bag')
    if len(text) > MAX_DEFINITION_CHARS:
        raise FormatError(f'the definition of {name} is over {MAX_DEFINITION_CHARS} characters')
    # As one text and last first, because a file may use the typedefs of those that it includes.
    files = reversed(re.split(r'(?m)^={3,}[ \t\r]*\nIDL:.*', text))
    bare = _IDL_EXTRAS.sub(lambda found: found['literal'] or ' ', '\n'.join(files))
    try:
        types = typesys.get_types_from_idl(bare)
    except (typesys.TypesysError, RecursionError, SyntaxError, ValueError) as error:
        # A syntax error quotes the whole text, and then gives a position in it.
        at = re.search(r'(?m)^\d+$', str(error))
        cause = str(error)[:80]
        if at:
            rest = ' '.join(bare[int(at[0]) :].split())
            cause = f'near {rest[:60] or "its end"!r}'
        raise FormatError(f'the IDL of {name} cannot be read ({cause})') from error
    if name not in types:
        raise FormatError(f'the IDL of {name} has no struct of that name')
    return {used: _msg_text(*parts) for used, parts in types.items()}
