"""A page as a tree of elements, in which a string is always text and never markup."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, tostring

MAX_TEXT_CHARS = 600
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #0f172a; background: #fff;
  max-width: 1180px; margin: 0 auto; padding: 8px 20px 40px; overflow-wrap: anywhere }
h1 { font-size: 24px; margin-bottom: 4px } h3 { font-size: 16px; margin: 16px 0 4px }
h2 { font-size: 19px; margin: 26px 0 8px; border-bottom: 1px solid #cbd5e1 }
section { border: 1px solid #e2e8f0; border-radius: 6px; padding: 0 14px 12px; margin: 14px 0 }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: 3px 12px 3px 0;
  border-bottom: 1px solid #f1f5f9; white-space: pre-wrap }
th, .note, figcaption { color: #526071; font-size: 13px } .note { margin: 4px 0 }
.timed tr > :nth-child(-n+2) { white-space: nowrap; width: 1% }
.logs { font: 12px/1.4 ui-monospace, monospace; margin-top: 8px }
.plots { display: grid; gap: 4px 16px;
  grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)) }
.pictures, .counts { display: flex; flex-wrap: wrap; gap: 8px; margin: 8px 0 }
.counts span { border: 1px solid #cbd5e1; border-radius: 4px; padding: 2px 10px }
.counts .unchecked { border-style: dashed; color: #526071 }
figure { margin: 4px 0 } figcaption span { margin-left: 10px; display: inline-block }
img { display: block; width: 100% } .pictures figure { width: 320px }
svg { width: 100%; display: block; font-size: 11px } text { fill: #526071 }
path { fill: none; stroke-width: 1.4; stroke-linejoin: round; stroke-linecap: round }
.ERROR, .FATAL { color: #b91c1c } .WARN { color: #b45309 } .INFO { color: #1d4ed8 }
"""


def shown(text: str) -> str:
    """Return recorded text cut to a length, with its control characters spelt out."""
    kept = text[:MAX_TEXT_CHARS]
    spelt = ''.join(c if c.isprintable() or c == '\n' else repr(c)[1:-1] for c in kept)
    return spelt if kept == text else f'{spelt}… ({len(text) - len(kept):,} more characters)'


def tag(name: str, *children: Element | str, **attributes: object) -> Element:
    """Return an element. In the name of an attribute, ``_`` stands for ``-``, or ends it."""
    named = {key.rstrip('_').replace('_', '-'): str(value) for key, value in attributes.items()}
    element = Element(name, named)
    for child in children:
        if not isinstance(child, str):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or '') + shown(child)
        else:
            element.text = (element.text or '') + shown(child)
    return element


def note(text: str) -> Element:
    """Return a paragraph in small print."""
    return tag('p', text, class_='note')


def table(
    heads: Sequence[str], rows: Iterable[Sequence[Element | str]], style: str = ''
) -> Element:
    """Return a table, with no head if `heads` is empty."""
    head = [tag('tr', *(tag('th', text) for text in heads))] if heads else []
    body = (tag('tr', *(tag('td', cell) for cell in row)) for row in rows)
    return tag('table', *head, *body, class_=style)


def document(title: str, body: Iterable[Element]) -> str:
    """Return a whole page, which a browser allows neither scripts nor requests."""
    style = Element('style')
    style.text = _STYLE
    head = tag(
        'head',
        tag('meta', charset='utf-8'),
        tag('meta', http_equiv='Content-Security-Policy', content=_POLICY),
        Element('meta', name='viewport', content='width=device-width, initial-scale=1'),
        tag('title', title),
        style,
    )
    page = tag('html', head, tag('body', tag('h1', title), *body), lang='en')
    return f'<!DOCTYPE html>\n{tostring(page, "unicode", method="html")}\n'
