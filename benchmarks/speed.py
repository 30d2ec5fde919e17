"""Times trajsim on the real roundabout beside its peers, and prints Markdown.

python benchmarks/speed.py [--data demo] [environments] [models] [ppo] [playback]
"""

import argparse
import time
from collections.abc import Iterator
from itertools import cycle

import gymnasium as gym
import numpy as np
import peers
import torch
from timing import rate

import trajsim
from trajsim.data.benchmarks import load_benchmark
from trajsim.predictor import load_predictor
from trajsim.tensors import to_device

# CrowdNav++ is not on PyPI. It made 64 steps a second on a machine where CartPole made 111,000.
CROWDNAV_BY_CARTPOLE = 64 / 111_000
ID = "trajsim/Roundabout-v0"
Row = tuple[str, ...]


def vector_rate(count: int, **options: object) -> float:
    envs = gym.make_vec(ID, count, **options)
    envs.reset(seed=0)
    actions = [envs.action_space.sample() for _ in range(7)]
    on_gpu = options["device"] == "cuda"
    following = cycle([torch.tensor(a, device="cuda") for a in actions] if on_gpu else actions)

    def steps() -> None:
        for _ in range(20 if on_gpu else 2):
            envs.step(next(following))
        if on_gpu:
            torch.cuda.synchronize()

    for _ in range(15):  # until episodes end at different times, as in a long run
        steps()
    return rate(steps, count * (20 if on_gpu else 2))


def environments(data: str) -> Iterator[Row]:
    yield "Steps a second", "Rate", "Against"
    theirs = {name: measure() for name, measure in peers.PEERS.items()}
    yield from ((name, f"{value:,.0f}", "") for name, value in theirs.items())
    theirs["CrowdNav++ (scaled by CartPole)"] = theirs["CartPole"] * CROWDNAV_BY_CARTPOLE
    _, pyrvo, vmas, ir_sim, _, crowdnav = theirs
    for title, count, predictor, compile, device, peer in [
        ("One env, eager", None, None, False, "cpu", ir_sim),
        ("One env, compiled", None, None, True, "cpu", pyrvo),
        ("One env, `joint`", None, "joint", None, "cpu", crowdnav),
        ("1,024 envs, compiled", 1024, None, True, "cpu", vmas),
        ("1,024 envs, `joint`", 1024, "joint", None, "cpu", crowdnav),
        ("GPU, 65,536 envs", 65_536, None, True, "cuda", vmas),
        ("GPU, 4,096 envs, `joint`", 4096, "joint", True, "cuda", crowdnav),
    ]:
        if device == "cuda" and not torch.cuda.is_available():
            yield f"**{title}**", "not measured", ""
            continue
        options = {"data": data, "predictor": predictor, "compile": compile, "device": device}
        if count is None:
            ours = peers.gym_rate(gym.make(ID, **options))
        else:
            ours = vector_rate(count, **options, tensors=device == "cuda")
        yield f"**{title}**", f"{ours:,.0f}", f"{ours / theirs[peer]:,.1f}× {peer}"


@torch.inference_mode()
def models(data: str) -> Iterator[Row]:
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


def ppo(data: str) -> Iterator[Row]:
    from stable_baselines3 import PPO

    from trajsim.agents.ppo import network
    from trajsim.agents.training import Recipe

    yield "PPO as `trajsim train agent` runs it, two threads", "Steps a second"
    torch.set_num_threads(2)
    recipe = Recipe()
    settings = {"n_steps": recipe.rollout, "batch_size": recipe.batch, "n_epochs": recipe.epochs}
    for predictor in ("none", "joint"):
        env = trajsim.make_sb3("roundabout", recipe.envs, data=data, predictor=predictor)
        model = PPO("MultiInputPolicy", env, policy_kwargs=network(recipe.width), **settings).learn(
            1
        )
        began = time.perf_counter()
        model.learn(60_000)
        yield (
            f"predictor `{predictor}`",
            f"{model.num_timesteps / (time.perf_counter() - began):,.0f}",
        )
    torch.set_num_threads(1)


def playback(data: str) -> Iterator[Row]:
    from trajsim.scenario import load_scenario
    from trajsim.viewer import window
    from trajsim.viewer.player import Player
    from trajsim.viewer.sources import Recordings

    scenario = load_scenario("roundabout")
    dataset, model = (
        scenario.load(data),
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


def main() -> None:
    tables = {table.__name__: table for table in (environments, models, ppo, playback)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--data", default="sdd")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print(f"Data: {arguments.data}; torch {torch.__version__}")
    for name in arguments.tables:
        print()
        for number, row in enumerate(tables[name](arguments.data)):
            print(
                f"| {' | '.join(row)} |" + ("\n" + "|---" * len(row) + "|") * (number == 0),
                flush=True,
            )


if __name__ == "__main__":
    main()
