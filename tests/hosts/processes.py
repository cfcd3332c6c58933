"""Run a program in a new interpreter."""

import os
import subprocess
import sys
from textwrap import dedent


def run(program, **environment):
    """The timeout turns a deadlock into a failure."""
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", dedent(program)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
