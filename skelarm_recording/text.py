"""Text files that people save: CSV, TOML, URDF, message definitions and YAML."""

from __future__ import annotations

from pathlib import Path
from typing import Any

_MAX_YAML_BYTES = 1 << 20


def decode_text(data: bytes) -> str:
    """Return text by its byte-order mark, or else as UTF-8, or else as Windows-1252."""
    return _decoded(data).unicode_markup or ''


def text_encoding(data: bytes) -> str:
    """Return the name of the encoding that `decode_text` reads these bytes in."""
    return _decoded(data).original_encoding or 'utf-8'


def _decoded(data: bytes) -> Any:
    # UnicodeDammit tries encodings in order. Statistical detectors misread short UTF-8 files.
    from bs4 import UnicodeDammit

    return UnicodeDammit(data, user_encodings=['utf-8', 'cp1252', 'latin-1'])


def read_yaml(path: str | Path) -> Any:
    """Return the content of a small YAML file. ValueError, with the cause, if there is none."""
    import yaml

    try:
        with Path(path).expanduser().open('rb') as file:
            data = file.read(_MAX_YAML_BYTES + 1)
        if len(data) > _MAX_YAML_BYTES:
            raise ValueError('it is larger than 1 MiB')
        return yaml.safe_load(decode_text(data))
    except OSError as error:
        raise ValueError(error.strerror) from error
    except (RecursionError, yaml.YAMLError) as error:
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            raise ValueError(f'line {error.problem_mark.line + 1}: {error.problem}') from error
        raise ValueError(' '.join(str(error).split())) from error


def printable(text: str) -> str:
    """Return text with its control characters spelt out, so that none steers a terminal."""
    return ''.join(char if char.isprintable() else repr(char)[1:-1] for char in text)
