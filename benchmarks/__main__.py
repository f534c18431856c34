"""Run all benchmarks, or the named ones: ``python -m benchmarks [NAME...]``."""

from __future__ import annotations

import argparse
import importlib
from pathlib import Path

from benchmarks.harness import RUNS

names = sorted(p.stem.removeprefix('bench_') for p in Path(__file__).parent.glob('bench_*.py'))
parser = argparse.ArgumentParser(prog='python -m benchmarks')
parser.add_argument('names', nargs='*', metavar='NAME', help=', '.join(names))
chosen = parser.parse_args().names or names
if unknown := set(chosen) - set(names):
    parser.error(f'no benchmark is named {", ".join(unknown)}; try {", ".join(names)}')
print(f'| Work | Figure | Median of {RUNS} (range) | Target | | Note |\n{"|---" * 6}|')
for name in chosen:
    for result in importlib.import_module(f'benchmarks.bench_{name}').measure():
        print(result.row(), flush=True)
