"""Find installed fonts for the letters that matplotlib's own font lacks."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

#: This font draws every letter as a box, so it is never chosen.
_PLACEHOLDER = 'lastresort'


def fit_fonts(figure: Any) -> tuple[bool, str]:
    """Add fallback fonts. Return whether any was added, and the letters that no font has."""
    import matplotlib
    from matplotlib import font_manager
    from matplotlib.text import Text

    texts = figure.findobj(Text)
    usual = font_manager.findfont(font_manager.FontProperties())
    letters = {letter for text in texts for letter in text.get_text()}
    lacking = letters - _letters_in_font(usual, letters)
    if not lacking:
        return False, ''
    coverage = {family: _letters_in_font(path, lacking) for family, path in _installed_fonts()}
    left = set(lacking)
    families = []
    for family in sorted(
        coverage, key=lambda name: (-len(coverage[name]), 'Sans' not in name, name)
    ):
        if coverage[family] & left:
            families.append(family)
            left -= coverage[family]
    logging.getLogger(font_manager.__name__).addFilter(_not_about_weight)
    # Before 3.6, a text is drawn in its first font alone.
    falls_back = matplotlib.__version_info__ >= (3, 6)
    for text in texts:
        needed = lacking & set(text.get_text())
        if own := [family for family in families if coverage[family] & needed]:
            text.set_fontfamily([*text.get_fontfamily(), *own] if falls_back else own)
    return bool(families), ''.join(sorted(left))


def _not_about_weight(record: logging.LogRecord) -> bool:
    """Many fonts have no bold face, which is nothing to tell the user."""
    return 'font weight' not in str(record.msg)


def _installed_fonts() -> Iterator[tuple[str, str]]:
    """Yield each family, with the file of its plainest face."""
    from matplotlib import font_manager

    manager = font_manager.fontManager
    # Matplotlib lists the fonts once, and never sees one that is installed later.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            manager.addfont(path)
    for font in sorted(manager.ttflist, key=lambda f: (f.style == 'normal', f.weight == 400)):
        if _PLACEHOLDER not in font.name.lower().replace(' ', ''):
            yield font.name, font.fname


def _letters_in_font(path: str, letters: set[str]) -> set[str]:
    from matplotlib.ft2font import FT2Font

    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):
        return set()
    return {letter for letter in letters if font.get_char_index(ord(letter))}
