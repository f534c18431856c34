"""What all figures share: colours, the look of a panel, labels, and writing the file."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from skelarm_recording.analysis.plotting.fonts import add_fallback_fonts
from skelarm_recording.extras import require

FORMATS = ('png', 'svg', 'pdf')
MAX_PANELS = 24
#: Red is left out, since it marks faults.
COLOURS = ('#2563eb', '#e08a00', '#12935c', '#8b5cf6', '#0aa5c2', '#8a5a2b', '#d667b4', '#5b6b7c')
FAULT_COLOUR = '#dc2626'


def require_matplotlib() -> Any:
    """Return the module, or raise MissingExtraError."""
    return require('matplotlib', 'plot', 'drawing a figure')


def save_figure(make_figure: Callable[[], Any], path: Path) -> list[str]:
    """Write a figure in the format of the ending of `path`, and return notes on its letters."""
    matplotlib = require_matplotlib()
    style = {'font.size': 9, 'svg.fonttype': 'none', 'pdf.fonttype': 42, 'text.usetex': False}
    format = path.suffix[1:].lower()
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Glyph .* missing')
        figure = make_figure()
        fallback = add_fallback_fonts(figure)
        if fallback.families:
            # Many such fonts have PostScript outlines, which cannot be embedded as TrueType.
            matplotlib.rcParams['pdf.fonttype'] = 3
        figure.savefig(path, format=format, dpi=120)
    lacking = fallback.missing_letters
    # The text of an SVG is drawn by whatever shows it.
    if not lacking or format == 'svg':
        return []
    shown = f'{lacking[:12]}...' if len(lacking) > 12 else lacking
    return [
        f'no installed font has {shown}, drawn as boxes: '
        'install one (fonts-noto-cjk has Chinese, Japanese and Korean), or write an .svg'
    ]


def style_axes(axes: Any, title: str, unit: str) -> None:
    """Give a panel its title, its unit and a light grid."""
    axes.set_title(plain_label(title, 70), loc='left', size=10, weight='bold')
    axes.set_ylabel(plain_label(unit))
    axes.grid(color='#e2e8f0', linewidth=0.6)
    axes.set_axisbelow(True)
    axes.spines[['top', 'right']].set_visible(False)


def plain_label(name: str, longest: int = 40) -> str:
    """Keep matplotlib from reading ``$`` as mathematics, and from hiding ``_name``."""
    name = ''.join(letter if letter.isprintable() else ' ' for letter in name)
    if len(name) > longest:
        name = f'{name[: longest // 2]}…{name[-longest // 2 :]}'
    return ('\u200b' if name.startswith('_') else '') + name.replace('$', r'\$')
