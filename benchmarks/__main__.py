"""Run all benchmarks, or the named ones: ``python -m benchmarks [NAME[.PART]...]``.

A benchmark is a module ``bench_NAME.py`` with a function `measure`. If it lists functions in
`PARTS`, each can be run alone.
"""

from __future__ import annotations

import argparse
import importlib
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import RUNS, Result

NAMES = sorted(p.stem.removeprefix('bench_') for p in Path(__file__).parent.glob('bench_*.py'))


def find(choice: str) -> Callable[[], Iterator[Result]]:
    """Return the function that measures ``NAME`` or ``NAME.PART``."""
    name, _, part = choice.partition('.')
    if name not in NAMES:
        raise argparse.ArgumentTypeError(f'no benchmark is named {name}; try {", ".join(NAMES)}')
    module = importlib.import_module(f'benchmarks.bench_{name}')
    if not part:
        return module.measure
    parts = {function.__name__: function for function in getattr(module, 'PARTS', ())}
    if part not in parts:
        known = ', '.join(parts) or 'none'
        raise argparse.ArgumentTypeError(f'{name} has no part {part}; it has {known}')
    return parts[part]


def main() -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    parser = argparse.ArgumentParser(prog='python -m benchmarks')
    parser.add_argument(
        'chosen', nargs='*', type=find, metavar='NAME[.PART]', help=', '.join(NAMES)
    )
    chosen = parser.parse_args().chosen or map(find, NAMES)
    print(f'| Work | Figure | Median of {RUNS} (range) | Target | | Note |\n{"|---" * 6}|')
    for measure in chosen:
        for result in measure():
            print(result.row(), flush=True)


main()
