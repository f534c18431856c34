"""``tf2_msgs``, which the ROS wheels lack and the tests' support builds."""

from __future__ import annotations

import os
import sys
from pathlib import Path


def provide_tf2_msgs() -> None:
    """Make ``tf2_msgs`` importable in this process and in the children that it starts."""
    sys.path.append(str(Path(__file__).resolve().parents[1] / 'test'))
    from support.custom_msgs import tf2_environment

    if environment := tf2_environment():
        os.environ.update(environment)
        sys.path += environment['PYTHONPATH'].split(os.pathsep)
