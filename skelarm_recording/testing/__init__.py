"""Record a test run and assert on it: the modules `recorder`, `reader` and `video`.

Nothing is imported here, because pytest loads this package's fixtures in every session.
"""

from __future__ import annotations

import importlib
from typing import Any

__all__ = ['assert_recordings_match', 'reader', 'recorder', 'video']


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    if name == 'assert_recordings_match':
        return getattr(importlib.import_module(f'{__name__}.assertions'), name)
    return importlib.import_module(f'{__name__}.{name}')
