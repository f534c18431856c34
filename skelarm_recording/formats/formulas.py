"""Text in a CSV cell that a spreadsheet would run as a formula."""

from __future__ import annotations

import re

_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    """Undo `escape_formula`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
