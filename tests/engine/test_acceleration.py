"""Eager, compiled and CUDA-graph steps agree."""

from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import CPU, assert_close, demo_world, evaluator_of, needs_cuda, play, simulator_of
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

import trajsim
from trajsim import InputError
from trajsim._compile import native
from trajsim._compile.compiler import Compiler, should_compile
from trajsim._util.trees import take_rows, tensors_in, to_device
from trajsim.agents.mppi import Mppi
from trajsim.evaluation.jobs import GPU_BATCH
from trajsim.interfaces.agent import Setup

needs_compiler = pytest.mark.skipif(not should_compile(None, True, CPU), reason="no C++ compiler")


def loop_of(scenario, predictor, device, compile, traffic="replay"):
    world = demo_world(scenario).with_traffic(traffic)
    return simulator_of(world, predictor, device, compile, autoreset=True, features=True)


def assert_same_steps(eager, fast, device, envs=16, tolerance=2e-3):
    """Each step starts from the eager state, so that rounding does not build up."""
    torch.manual_seed(0)
    state, restarts = eager.reset(0, range(envs))[0], 0
    for _ in range(70):
        action = torch.rand(envs, *eager.action_space.shape) * 2 - 1
        expected = eager.step(state, action)
        assert_close(fast.step(*to_device((state, action), device)), expected, tolerance)
        state = expected[0]
        restarts += int((~state.running).sum())
    assert restarts >= envs // 4


@needs_compiler
def test_compiled_agrees_with_eager_and_is_made_once_for_all_batch_sizes(monkeypatch):
    eager = loop_of("court", None, CPU, False)
    assert_same_steps(eager, loop_of("court", None, CPU, True), CPU)
    monkeypatch.setattr(native, "_compile", lambda *_: pytest.fail("it compiled again"))
    for envs in (1, 70):
        assert_same_steps(eager, loop_of("court", None, CPU, True), CPU, envs)


def test_reactive_traffic_is_exported_as_it_runs(programs):
    assert_same_steps(*(loop_of("court", None, CPU, c, "reactive") for c in (False, True)), CPU)
    assert len(programs) == 1


def test_a_compiled_single_environment_agrees_with_an_eager_one(programs):
    eager, fast = (
        gym.make("trajsim/Airspace-v0", split="test", predictor=None, compile=compile).unwrapped
        for compile in (False, True)
    )
    eager.reset(seed=0), eager.action_space.seed(0)
    resets = 0
    for _ in range(120):
        fast.set_state(eager.get_state())  # so that rounding does not build up
        action = eager.action_space.sample()
        ours, theirs = fast.step(action), eager.step(action)
        torch.testing.assert_close(ours[:4], theirs[:4], rtol=2e-3, atol=2e-3)
        if theirs[2]:
            (ours, info), (theirs, expected) = fast.reset(), eager.reset()
            torch.testing.assert_close(ours, theirs, rtol=2e-3, atol=2e-3)
            assert info == expected
            resets += 1
    assert resets >= 2 and fast.core.simulator.stages.in_use.active


@needs_compiler
def test_compiled_joint_agrees_with_eager():
    eager, fast = (loop_of("court", "joint", CPU, compile) for compile in (False, True))
    assert isinstance(fast.forecaster.ask.args[1], native.Native)
    scene = eager.reset(0, range(8))[0].scene
    ours, theirs = (each.forecaster.refresh(scene, None)[0] for each in (fast, eager))
    assert torch.equal(ours.slot, theirs.slot)
    # Metres. Where the processor has bfloat16, compiled code uses it.
    tolerance = 0.25 if fast.predictor.has_bfloat16 else 1e-3
    assert (ours.position - theirs.position).abs().max() < tolerance
    assert (ours.weight - theirs.weight).abs().max() < tolerance / 10


@needs_compiler
def test_compiled_mppi_agrees_with_eager():
    world, fast = demo_world("court"), Mppi()
    fast.start(Setup(world.settings, "constant-velocity-sampled", CPU, True))
    apart = []
    for step, (seen, action, _) in enumerate(
        play(world, eager := Mppi(), "constant-velocity-sampled", range(12), steps=10)
    ):
        if not step:
            fast.reset(seen)
        apart.append((fast.act(seen) - action).abs().amax(1))
        fast.best = eager.best.clone()
    # Where two plans cost the same but for rounding, either may be chosen.
    assert (torch.cat(apart) < 1e-3).float().mean() > 0.95 and fast.pricing.compiler.active


def test_a_library_is_given_only_tensors_that_have_the_batch_first(monkeypatch):
    """It would read past the end of any other."""
    monkeypatch.setattr(native.Native, "_load", lambda f, _: partial(check, f))
    pending = []

    def check(compiled, _):
        return compiled.function(compiled.owner, *pending.pop())

    call = native.Native.__call__
    monkeypatch.setattr(native.Native, "__call__", lambda f, *a: pending.append(a) or call(f, *a))
    with pytest.raises(ValueError, match="batch first"):
        native.Native(torch.add, 1)(torch.zeros(2), torch.zeros(3))
    world, agent = demo_world("roundabout"), Mppi(samples=16)
    boxed = replace(world.settings, robot=replace(world.settings.robot, length=1.8, width=0.6))
    agent.start(Setup(boxed, None, CPU, True))
    agent.reset(seen := next(play(world, episodes=range(3)))[0])
    assert agent.act(seen).shape == (3, 2) and agent.pricing.compiler.active


def test_an_environment_compiles_once_eager_steps_have_cost_as_much(monkeypatch):
    monkeypatch.setattr("trajsim.envs.core.EAGER_STEPS", 10)
    monkeypatch.setattr(
        "trajsim.envs.core.should_compile", lambda asked, pays, _: pays and asked is None
    )
    monkeypatch.setattr(Compiler, "compile", lambda _, part, owner: partial(part, owner))

    def rewards(compile):
        env, found = gym.make("trajsim/Court-v0", compile=compile), []
        env.reset(seed=0)
        for _ in range(100):
            _, reward, *ended, _ = env.step(np.float32([1, 0]))
            found += [reward, *([env.reset()[1]["episode_id"]] if any(ended) else [])]
        return found, env.unwrapped.core.simulator.compiled

    (ours, switched), (theirs, never) = rewards(None), rewards(False)
    assert ours == theirs and switched and not never


@needs_cuda
@pytest.mark.parametrize("predictor", [None, "joint"])
@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("traffic", ["replay", "reactive"])
def test_cuda_agrees_with_the_cpu(scenario, predictor, compile, traffic):
    cuda = torch.device("cuda")
    fast = loop_of(scenario, predictor, cuda, compile, traffic)
    tolerance = 0.05 if compile and predictor else 2e-3  # compiled, `joint` is in bfloat16
    assert_same_steps(
        loop_of(scenario, predictor, CPU, False, traffic), fast, cuda, tolerance=tolerance
    )


@needs_cuda
@pytest.mark.parametrize("traffic", ["replay", "reactive", "learned"])
def test_an_evaluation_on_cuda_scores_about_as_on_the_cpu(scenario, traffic):
    ours, theirs = (
        trajsim.evaluate(scenario, traffic=traffic, device=device, compile=device == "cuda").summary
        for device in ("cuda", "cpu")
    )
    assert ours["error_rate"] == 0 and abs(ours["success_rate"] - theirs["success_rate"]) < 0.12


class PeakMemory(TorchDispatchMode):
    """The most bytes held at once by the tensors that are made inside it."""

    def __init__(self):
        super().__init__()
        self.live, self.peak = {}, 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        for tensor in tensors_in([result], []):
            storage = tensor.untyped_storage()
            self.live[StorageWeakRef(storage)] = storage.nbytes()
        self.live = {ref: size for ref, size in self.live.items() if not ref.expired()}
        self.peak = max(self.peak, sum(self.live.values()))
        return result


def test_mppi_reads_no_values_off_the_cpu_and_a_gpus_batch_fits_a_small_card(scenario):
    meta, world = torch.device("meta"), demo_world(scenario)
    evaluator = evaluator_of(world, "mppi", "joint")
    seen = to_device(take_rows(evaluator.simulator.reset(0, range(3))[1], [0] * GPU_BATCH), meta)
    evaluator.agent.start(Setup(world.settings, "joint", meta, False))
    evaluator.agent.reset(seen := seen._replace(terrain=world.terrain(meta)))
    with PeakMemory() as memory:
        assert evaluator.agent.act(seen).shape == seen.robot.position.shape
    assert 2**27 < memory.peak < 2 * 2**30  # half of a 4 GiB card


def test_mppi_acts_the_same_however_its_work_is_divided(monkeypatch):
    def actions(pairs):
        monkeypatch.setattr("trajsim.agents.pricing.PAIRS", pairs)
        played = play(demo_world("court"), "mppi", "constant-velocity-sampled", [0, 1, 2], steps=3)
        return torch.stack([action for _, action, _ in played])

    assert torch.equal(actions(1), actions(1000))


def test_bad_weights_are_refused_in_compiled_code_too(monkeypatch):
    monkeypatch.setattr(Compiler, "compile", lambda _, part, owner: partial(part, owner))
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)
    loop = loop_of("court", "joint", CPU, True)
    loop.forecaster.predictor.score[-1].weight.data.fill_(torch.nan)
    with pytest.raises(InputError, match="not finite"):
        loop.reset(0, range(2))


@pytest.mark.parametrize(
    ("predictor", "traffic"),
    [(None, "reactive"), ("joint", "learned"), ("oracle", "replay"), ("social-patternn", "replay")],
)
def test_a_step_reads_no_values_so_a_cuda_graph_can_hold_it(scenario, predictor, traffic):
    """Meta tensors have shapes but no data: a host sync, or a stray CPU tensor, raises."""
    meta = torch.device("meta")
    state, features = loop_of(scenario, predictor, CPU, False, traffic).reset(0, range(3))
    action = torch.zeros(3, state.scene.trail.shape[2])
    simulator = loop_of(scenario, predictor, meta, False, traffic)
    stepped = simulator._step(*to_device((state, action), meta), "own")[1].features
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


@pytest.mark.parametrize(
    ("system", "name"), [("win32", "cl"), ("darwin", "clang++"), ("linux", "g++")]
)
def test_the_compiler_looked_for_is_the_one_that_torch_calls(system, name, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setattr("sys.platform", system)
    for installed in ("cl", "clang++", "g++"):
        monkeypatch.setattr("shutil.which", {installed: "/bin/compiler"}.get)
        assert bool(should_compile(None, True, CPU)) == (installed == name)
