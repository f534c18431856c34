"""Import of optional dependencies."""

import importlib
from typing import Any

from skelarm_recording.errors import MissingExtraError


def require(module: str, extra: str, purpose: str) -> Any:
    """Import `module`, or say that `purpose` needs the pip extra `extra`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'{purpose} needs {module.partition(".")[0]} ({error}). '
            f"In the skelarm_recording folder, run: pip install '.[{extra}]'"
        ) from error
