"""Choose the installed fonts that matplotlib falls back on for letters that its own font lacks."""

from __future__ import annotations

import contextlib
import logging
from typing import Any, NamedTuple


class FontFallback(NamedTuple):
    """The font families that were added to a figure, and the letters that no font has."""

    families: list[str]
    missing_letters: str


def add_fallback_fonts(figure: Any) -> FontFallback:
    """Give each text the families that have its letters. Matplotlib chooses among them."""
    import matplotlib
    from matplotlib import font_manager
    from matplotlib.text import Text

    texts = figure.findobj(Text)
    letters = {letter for text in texts for letter in text.get_text()}
    missing = letters - _letters_in(font_manager.findfont(font_manager.FontProperties()), letters)
    if not missing:
        return FontFallback([], '')
    logging.getLogger(font_manager.__name__).addFilter(_not_about_weight)
    supplied = {family: _letters_in(path, missing) for family, path in _installed_fonts().items()}
    families = []
    for family in sorted(supplied, key=lambda f: (-len(supplied[f]), 'Sans' not in f, f)):
        if supplied[family] & missing:
            families.append(family)
            missing -= supplied[family]
    for text in texts:
        needed = [family for family in families if supplied[family] & set(text.get_text())]
        if matplotlib.__version_info__ >= (3, 6):
            text.set_fontfamily([*text.get_fontfamily(), *needed])
        elif needed:  # It draws a text in its first font alone.
            text.set_fontfamily(needed)
    return FontFallback(families, ''.join(sorted(missing)))


def _not_about_weight(record: logging.LogRecord) -> bool:
    """Many fonts have no bold face, which is nothing to tell the user."""
    return 'font weight' not in str(record.msg)


def _installed_fonts() -> dict[str, str]:
    """Return the file of each family's plainest face."""
    from matplotlib import font_manager

    manager = font_manager.fontManager
    # Matplotlib lists the fonts once, and never sees one that is installed later.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            manager.addfont(path)
    plainest_last = sorted(manager.ttflist, key=lambda f: (f.style == 'normal', f.weight == 400))
    return {
        font.name: font.fname
        for font in plainest_last
        if 'lastresort' not in font.name.lower().replace(' ', '')  # It draws only boxes.
    }


def _letters_in(path: str, letters: set[str]) -> set[str]:
    from matplotlib.ft2font import FT2Font

    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):
        return set()
    return {letter for letter in letters if font.get_char_index(ord(letter))}
