"""The command line, in this process."""

import json
import runpy
import shlex
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from unittest.mock import patch

import pytest


def command(line):
    """Runs `trajsim LINE --json`: (0, its result), or (its status, what it printed on stderr)."""
    with (
        patch("sys.argv", ["trajsim", *shlex.split(line), "--json"]),
        redirect_stdout(StringIO()) as output,
        redirect_stderr(StringIO()) as errors,
        pytest.raises(SystemExit) as stop,
    ):
        runpy.run_module("trajsim", run_name="__main__")
    status = stop.value.code or 0
    return status, errors.getvalue() if status else json.loads(output.getvalue())


def result_of(line):
    status, result = command(line)
    assert status == 0, result
    return result
