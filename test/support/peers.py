"""Scripts run under another project's code, in an interpreter that a variable names."""

import json
import os
import subprocess
import textwrap

import pytest

from support.processes import foreign_environment


def run_under(variable, script, *arguments, cwd=None):
    """Return the JSON on the script's last line of output. Skips if `variable` is not set."""
    python = os.environ.get(variable)
    if not python:
        pytest.skip(f'set {variable} to a Python that has that project installed')
    command = [python, '-c', textwrap.dedent(script), *map(str, arguments)]
    done = subprocess.run(
        command, env=foreign_environment(), cwd=cwd, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])
