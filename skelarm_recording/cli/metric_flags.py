"""The flag that ``ls``, ``plot`` and ``check`` share."""

from __future__ import annotations

import argparse


def add_metric_flag(parser: argparse.ArgumentParser, purpose: str) -> None:
    """Add ``--metric``, whose items go to ``metrics``."""
    parser.add_argument(
        '--metric',
        dest='metrics',
        action='append',
        default=[],
        metavar='NAME=EXPRESSION',
        help=f'{purpose}; repeatable',
    )
