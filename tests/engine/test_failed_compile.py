"""A compile that fails costs only time, unless it was asked for. No planner is blamed for it."""

import warnings
from unittest.mock import Mock

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import CPU

from trajsim import InputError, evaluate
from trajsim._compile.compiler import Compiler
from trajsim._compile.native import Native

SHORT = {"predictor": "constant-velocity", "episodes": 2, "device": "cpu"}


@pytest.fixture
def attempts(monkeypatch):
    """A compiler that is installed, is thought worth using, and fails."""
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr("trajsim.evaluation.jobs.COMPILING_PAYS_FROM", 1)
    monkeypatch.setattr(Native, "_load", broken := Mock(side_effect=OSError("no headers")))
    return broken


def test_an_evaluation_goes_on_eager_after_one_attempt_and_one_warning(attempts):
    with pytest.warns(UserWarning, match="compiling failed.*no headers") as caught:
        run = evaluate("court", **SHORT)
    assert attempts.call_count == len(caught) == 1
    assert run.steps.equals(evaluate("court", compile=False, **SHORT).steps)


def test_a_warning_made_an_error_ends_the_run(attempts):
    with warnings.catch_warnings(action="error"), pytest.raises(InputError, match="no headers"):
        evaluate("court", **SHORT)


def test_a_compile_that_was_asked_for_is_an_error(attempts, trajsim):
    status, _, errors = trajsim("evaluate court --episodes 4 --device cpu --compile")
    assert status == 2 and "error: compiling failed" in errors and attempts.call_count == 1
    env = gym.make("trajsim/Court-v0", predictor=None, compile=True)
    env.reset(seed=0)
    with pytest.raises(InputError, match="compiling failed"):
        env.step(np.float32([1, 0]))


def test_a_functions_own_error_is_not_taken_for_the_compilers(attempts):
    compiler = Compiler(True, CPU)
    with pytest.raises(ZeroDivisionError):
        compiler.compile(lambda owner, values: 1 / 0, None)(torch.ones(2))
    assert compiler.active
