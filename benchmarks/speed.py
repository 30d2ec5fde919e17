"""Times trajsim beside its peers on the real recordings, and prints Markdown.

python benchmarks/speed.py [TABLE ...]
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import importing
import interfaces
import numpy as np
import peers
import scale
import torch
from interfaces import Row, single_rate, vector_rate
from timing import rate

import trajsim
from trajsim._util.devices import pick_device
from trajsim._util.trees import to_device
from trajsim.data.scenarios import load_dataset
from trajsim.evaluation.formatting import markdown
from trajsim.forecasting.benchmarks import load_benchmark
from trajsim.forecasting.loading import load_predictor

# CrowdNav++ is not on PyPI. It made 64 steps a second on a machine where CartPole made 111,000.
CROWDNAV_BY_CARTPOLE = 64 / 111_000
DATA = "sdd"
FIRST_STEP = """
import time, torch
began = time.perf_counter()
import gymnasium, trajsim
env = gymnasium.make("trajsim/Roundabout-v0", data="sdd", split="test")
env.reset()
env.step(env.action_space.sample())
print(time.perf_counter() - began)
"""


def against_peers() -> Iterator[Row]:
    yield "Steps a second", "Rate", "Against", "Aim"
    theirs = {name: measure() for name, measure in peers.PEERS.items()}
    yield from ((name, f"{value:,.0f}", "", "") for name, value in theirs.items())
    theirs["CrowdNav++ (scaled by CartPole)"] = theirs["CartPole"] * CROWDNAV_BY_CARTPOLE
    _, pyrvo, vmas, ir_sim, _, crowdnav = theirs
    for title, count, predictor, compile, traffic, peer, aim in [
        ("One env, eager", 1, None, False, "replay", ir_sim, "8×"),
        ("One env, compiled", 1, None, True, "replay", pyrvo, "2×"),
        ("One env, `joint`, eager", 1, "joint", False, "replay", crowdnav, ""),
        ("One env, `joint`, compiled", 1, "joint", True, "replay", crowdnav, "10×"),
        ("1,024 envs", 1024, None, None, "replay", vmas, "50×"),
        ("1,024 envs, reactive", 1024, None, None, "reactive", "1,024 envs", "0.33×"),
        ("1,024 envs, `joint`", 1024, "joint", None, "replay", crowdnav, "100×"),
    ]:
        options = {"data": DATA, "predictor": predictor, "compile": compile, "traffic": traffic}
        theirs[title] = ours = (
            single_rate("roundabout", **options)
            if count == 1
            else vector_rate("roundabout", count, device="cpu", **options)
        )
        ratio = ours / theirs[peer]
        yield f"**{title}**", f"{ours:,.0f}", f"{ratio:,.{1 + (ratio < 1)}f}× {peer}", aim


def sensors() -> Iterator[Row]:
    yield "1,024 envs on the roundabout", "Steps a second", "Of the plain rate"
    usual, rates = ["robot", "route", "neighbours", "mask"], []
    cases: dict[str, dict[str, Any]] = {
        "plain": {},
        "reactive traffic": {"traffic": "reactive"},
        "with a 64-ray lidar": {"observation": [*usual, "lidar"]},
        "with a 48 × 48 grid": {"observation": [*usual, "grid"]},
        "with occlusion": {"sensing": {"occlusion": True}},
        "`car`, a box": {"robot": "car"},
    }
    for title, options in cases.items():
        options |= {"data": DATA, "predictor": None, "device": "cpu"}
        rates.append(vector_rate("roundabout", 1024, **options))
        yield title, f"{rates[-1]:,.0f}", f"{rates[-1] / rates[0]:.2f}"


def gpu() -> Iterator[Row]:
    yield "On a GPU, steps a second", "Rate", "Aim, on an H100"
    for title, count, predictor, aim in [
        ("65,536 envs", 65_536, None, "30,000,000"),
        ("4,096 envs, `joint`", 4096, "joint", "1,000,000"),
    ]:
        options = {"data": DATA, "predictor": predictor, "compile": True, "device": "cuda"}
        able = torch.cuda.is_available()
        yield (
            title,
            f"{vector_rate('roundabout', count, **options):,.0f}" if able else "not measured",
            aim,
        )


def start_up() -> Iterator[Row]:
    yield "Start-up and import", "", "Aim"
    yield (
        "`trajsim --help`",
        f"{min(interfaces.seconds('--help') for _ in range(3)):.2f} s",
        "0.5 s",
    )
    runs = [subprocess.check_output([sys.executable, "-c", FIRST_STEP]) for _ in range(3)]
    yield (
        "First step of a cached dataset, beyond importing torch",
        f"{min(map(float, runs)):.2f} s",
        "1 s",
    )
    yield "`data import`, rows a second", f"{importing.rows_a_second():,.0f}", "1,000,000"


@torch.inference_mode()
def models() -> Iterator[Row]:
    yield "Scenes of 4 aircraft, K = 20", "One scene, one thread", "64 scenes, GPU"
    benchmark = load_benchmark("trajair")
    windows = benchmark.windows(benchmark.load("trajair"), "test")
    scenes = (windows.size == 4).nonzero()[:, 0]

    def milliseconds(name: str, count: int, device: str) -> str:
        if device == "cuda" and not torch.cuda.is_available():
            return "not measured"
        model = load_predictor(name, benchmark.task, torch.device(device))
        history = to_device(windows.batch(scenes[:count]).history, device)
        return f"{1000 / rate(lambda: model.predict(history, 20, 20).position.sum().item()):.1f} ms"

    for name in ("joint", "social-patternn"):
        yield f"`{name}`", milliseconds(name, 1, "cpu"), milliseconds(name, 64, "cuda")


def live() -> Iterator[Row]:
    yield "`Forecaster` with `joint`, 16 agents at 30 Hz", "`update`", "`forecast`"
    start, velocity = np.random.default_rng(0).normal(size=(2, 16, 2)) * [[[6]], [[1]]]
    place = {"data": DATA, "recording": "deathCircle_0"}
    for title, options in (("With no site", {}), ("With the map and precedents", place)):
        forecaster, laps = trajsim.Forecaster("joint", "roundabout", **options), []
        for now in np.arange(600) / 30:
            began = time.perf_counter()
            forecaster.update(now, range(16), start + velocity * (now % 8), "pedestrian")
            between = time.perf_counter()
            forecaster.forecast()
            laps.append((between - began, time.perf_counter() - between))
        yield title, *(f"{1000 * each:.2f} ms" for each in np.median(laps, 0))


def muon() -> Iterator[Row]:
    from trajsim.predictors.optimisers import LEAST_SIDE, make_optimiser

    yield "Muon, on the matrices of `joint`", "An update"
    model = load_predictor("joint", load_benchmark("court").task, torch.device("cpu"))
    matrices = [p for p in model.parameters() if p.ndim == 2 and min(p.shape) >= LEAST_SIDE]
    gradients = [torch.randn_like(each) for each in matrices]

    def update(optimiser: torch.optim.Optimizer) -> None:
        for matrix, gradient in zip(matrices, gradients, strict=True):
            matrix.grad = gradient
        optimiser.step()

    ours, theirs = make_optimiser("muon", model, 0.1), torch.optim.Muon(matrices)
    for title, optimiser in (("trajsim's", ours), ("`torch.optim.Muon`", theirs)):
        yield title, f"{1000 / rate(partial(update, optimiser)):.1f} ms"


def ppo() -> Iterator[Row]:
    from trajsim.agents.learner import Recipe
    from trajsim.agents.training import make_learner, usual_recipe
    from trajsim.config.registry import RISK_BLOCKS

    device = pick_device(None)
    yield f"`trajsim train agent roundabout`, {device.type}, two threads", "Steps a second"
    torch.set_num_threads(2)
    recipe = Recipe(**usual_recipe("roundabout", device))
    for predictor, blocks in (("none", None), ("joint", None), ("joint", RISK_BLOCKS)):
        given = {"data": DATA, "predictor": predictor, "observation": blocks}
        learner = make_learner("roundabout", recipe, 0, given)
        learner.reset(0)
        steps = rate(partial(learner.learn, recipe.learning_rate), recipe.envs * recipe.rollout)
        yield f"predictor `{predictor}`" + ", with `risk`" * bool(blocks), f"{steps:,.0f}"
    torch.set_num_threads(1)


def playback() -> Iterator[Row]:
    from trajsim.data.scenarios import load_scenario
    from trajsim.viewer import window
    from trajsim.viewer.player import Player
    from trajsim.viewer.playlists import Recordings

    scenario = load_scenario("roundabout")
    dataset, model = (
        load_dataset(scenario, DATA),
        load_predictor("joint", scenario.task(), torch.device("cpu")),
    )
    busiest = max(dataset.recordings, key=lambda recording: np.bincount(recording.step).max())
    source, crowd = Recordings(scenario, dataset, busiest.split, model), np.bincount(busiest.step)
    player = Player(source, window.surface((1280, 720), None), source.index(busiest.name))
    peak = int(crowd.argmax() - busiest.step.min())
    yield f"Playback at 1280 × 720, {crowd.max()} agents, all forecast", "Mean", "Worst"

    def timed(times: np.ndarray) -> tuple[str, str]:
        laps = []
        for moment in times:
            began = time.perf_counter()
            player.seek(moment)
            player.draw()
            laps.append(1000 * (time.perf_counter() - began))
        return f"{np.mean(laps):.1f} ms", f"{max(laps):.1f} ms"

    player.draw()
    yield "A frame", *timed(np.linspace(peak - 10, peak + 10, 240))
    yield "A seek to anywhere", *timed(np.random.default_rng(0).uniform(0, player.clip.steps, 200))


TABLES = [against_peers, sensors, gpu, models, live, muon, ppo, playback, start_up]
TABLES += [interfaces.environments, interfaces.plug_ins, interfaces.commands, scale.large_inputs]


def main() -> None:
    tables = {table.__name__: table for table in TABLES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables), help=", ".join(tables))
    torch.set_num_threads(1)
    for name in parser.parse_args().tables:
        header, *rows = tables[name]()
        print(f"{markdown(header, rows)}\n", flush=True)


if __name__ == "__main__":
    main()
