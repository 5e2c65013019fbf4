"""Runs Python programs in processes of their own."""

import os
import subprocess
import sys
import textwrap


def run_python(code, *, status=0, **environment):
    """Gives the finished process, which has `frit` and `np`. A variable of None is unset."""
    done = subprocess.run(
        [sys.executable, "-c", "import frit, numpy as np\n" + textwrap.dedent(code)],
        env={name: text for name, text in (os.environ | environment).items() if text is not None},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done
