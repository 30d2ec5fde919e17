"""Eager, compiled and CUDA-graph steps agree."""

import pytest
import torch
from helpers import CPU, assert_close, demo_world, needs_cuda, play

from trajsim import InputError
from trajsim.engine.accelerate import CudaGraph, should_compile
from trajsim.envs.features import Features
from trajsim.predictor import load_predictor
from trajsim.tensors import take_rows, to_device

ENVS = 16
needs_compiler = pytest.mark.skipif(not should_compile(None, True, CPU), reason="no C++ compiler")


def loop_of(scenario, predictor, device, compile):
    world = demo_world(scenario)
    features = Features(world.settings, predictor is not None, device)
    return world.loop(
        load_predictor(predictor, world.task, device), features, device, compile=compile
    )


def assert_same_steps(eager, fast, device):
    """Each step starts from the eager state, so that rounding does not build up."""
    torch.manual_seed(0)
    index, ended = torch.arange(ENVS), torch.zeros(ENVS, dtype=torch.bool)
    moment, _ = eager.reset(index, index, index)
    restarts = 0
    for _ in range(70):
        action = torch.rand(ENVS, eager.engine.settings.robot.dimensions) * 2 - 1
        expected = eager.step(moment, action, ended)
        assert_close(fast.step(*to_device((moment, action, ended), device)), expected, 2e-3)
        moment, ended = expected[0], expected[1].outcome > 0
        restarts += int(ended.sum())
    assert restarts >= ENVS / 2


@needs_compiler
@pytest.mark.parametrize("scenario", ["roundabout", "airspace"])
def test_compiled_agrees_with_eager_and_never_recompiles(scenario):
    with torch._dynamo.config.patch(error_on_recompile=True):
        assert_same_steps(
            loop_of(scenario, None, CPU, False), loop_of(scenario, None, CPU, True), CPU
        )


@needs_cuda
@pytest.mark.parametrize("predictor", [None, "joint"])
@pytest.mark.parametrize("compile", [False, True])
def test_cuda_agrees_with_the_cpu(scenario, predictor, compile):
    cuda = torch.device("cuda")
    fast = loop_of(scenario, predictor, cuda, compile)
    assert isinstance(fast.step, CudaGraph) == compile
    assert_same_steps(loop_of(scenario, predictor, CPU, False), fast, cuda)


@pytest.mark.parametrize("predictor", [None, "joint", "oracle", "social-patternn"])
def test_a_step_reads_no_values_so_a_cuda_graph_can_hold_it(scenario, predictor):
    """Meta tensors have shapes but no data: a host sync, or a stray CPU tensor, raises."""
    meta, index = torch.device("meta"), torch.arange(3)
    moment, features = loop_of(scenario, predictor, CPU, False).reset(index, index, index)
    action, restart = torch.zeros(3, moment.state.trail.shape[2]), index > 1
    *_, stepped = loop_of(scenario, predictor, meta, False).step(
        *to_device((moment, action, restart), meta)
    )
    assert {name: value.shape for name, value in stepped.items()} == {
        n: v.shape for n, v in features.items()
    }


def test_an_episode_is_the_same_alone_and_in_a_batch(scenario):
    world, predictor = demo_world(scenario), "constant-velocity-sampled"
    alone, batched = (
        list(play(world, "mppi", predictor, episodes, steps=3)) for episodes in ([5], [9, 5, 2])
    )
    assert_close(alone, [take_rows(step, slice(1, 2)) for step in batched], 1e-3)


def test_with_no_compiler_the_default_is_eager(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert not should_compile(None, True, CPU)
    with pytest.raises(InputError, match="compiler"):
        should_compile(True, True, CPU)
