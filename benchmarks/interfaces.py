"""Everything that users call, on each scenario's real recordings, with the default settings."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

import gymnasium as gym
import peers
import torch
from timing import rate

import trajsim
from trajsim._util.errors import InputError
from trajsim.config.registry import AGENTS, PREDICTORS

DATA = {"roundabout": "sdd", "court": "nba-plays", "airspace": "trajair"}
EXAMPLES = Path(__file__).parent.parent / "examples"
Row = tuple[str, ...]


def single_rate(scenario: str, **options: object) -> float:
    return peers.gym_rate(gym.make(f"trajsim/{scenario.capitalize()}-v0", **options))


def vector_rate(scenario: str, count: int, **options: object) -> float:
    on_gpu = options.get("device") == "cuda"
    envs = gym.make_vec(f"trajsim/{scenario.capitalize()}-v0", count, tensors=on_gpu, **options)
    envs.reset(seed=0)
    actions = [envs.action_space.sample() for _ in range(7)]
    following = cycle([torch.tensor(a, device="cuda") for a in actions] if on_gpu else actions)

    def steps() -> None:
        for _ in range(20 if on_gpu else 2):
            envs.step(next(following))
        if on_gpu:
            torch.cuda.synchronize()

    for _ in range(15):  # until episodes end at different times, as in a long run
        steps()
    return rate(steps, count * (20 if on_gpu else 2))


def sb3_rate(scenario: str, **options: object) -> float:
    env = trajsim.make_sb3(scenario, 256, seed=0, **options)
    env.reset()
    actions = cycle([[env.action_space.sample() for _ in range(256)] for _ in range(7)])
    return rate(lambda: env.step(next(actions)), 256)


def parallel_rate(scenario: str, **options: object) -> float:
    env = trajsim.make_parallel(scenario, 3, **options)
    actions = cycle([env.action_space("robot_0").sample() for _ in range(101)])

    def step() -> None:
        if not env.agents:
            env.reset()
        env.step({name: next(actions) for name in env.agents})

    return rate(step)


def environments() -> Iterator[Row]:
    yield "Steps a second, eager, no predictor", *map(str.capitalize, DATA)
    doors: dict[str, Callable[..., float]] = {
        "`gym.make`": single_rate,
        "`make_vec`, 256": lambda name, **options: vector_rate(name, 256, **options),
        "`make_sb3`, 256": sb3_rate,
        "`make_parallel`, 3 robots": parallel_rate,
    }
    sensing = {"noise": 0.1, "dropout": 0.1}
    for title, changes in {
        "reactive": {"traffic": "reactive"},
        "learned": {"traffic": "learned"},
        "noise and dropout": {"sensing": sensing},
    }.items():
        doors[f"`make_vec`, 256, {title}"] = lambda n, c=changes, **o: vector_rate(n, 256, **o, **c)
    for title, door in doors.items():
        shared = {"split": "test", "predictor": None, "compile": False}
        yield title, *(f"{door(name, data=data, **shared):,.0f}" for name, data in DATA.items())


def plug_ins() -> Iterator[Row]:
    yield "Microseconds an episode's step, 50 at once, eager", *map(str.capitalize, DATA)

    def cell(scenario: str, part: str, **options: object) -> str:
        try:
            run = trajsim.evaluate(scenario, data=DATA[scenario], episodes=50, **options)
        except InputError:  # it has no weights for this scenario, or cannot fly
            return ""
        return f"{1000 * run.summary[f'{part}_ms_per_step']:,.0f}"

    agents = {name: name for name in AGENTS} | {"NumPy": f"{EXAMPLES}/numpy_planner.py:Planner"}
    for title, agent in agents.items():
        yield f"Planner `{title}`", *(cell(name, "planner", agent=agent) for name in DATA)
    for predictor in PREDICTORS:
        if any(cells := [cell(n, "predictor", agent="blind", predictor=predictor) for n in DATA]):
            yield f"Predictor `{predictor}`", *cells


def commands() -> Iterator[Row]:
    yield "Seconds, with start-up and warm caches", *map(str.capitalize, DATA)
    lines = {
        "`evaluate`, 500 episodes, `mppi` + `joint`": "evaluate {0} --data {1} --out a --overwrite",
        "`evaluate`, `ppo`, reactive": "evaluate {0} --data {1} --agent ppo --predictor none "
        "--traffic reactive --out b --overwrite",
        "`compare`": "compare a b",
        "`report`": "report a b",
        "`stress`, `ppo`, 1,000 tries": "stress {0} --data {1} --agent ppo --predictor none",
        "`play --video`, one failure": "play a --failures --video a.mp4 --seconds 4",
        "`forecast`, 1,500 windows": "forecast {0} --windows 1500",
    }
    with tempfile.TemporaryDirectory() as folder:
        columns = []
        for name, data in DATA.items():
            (place := Path(folder, name)).mkdir()
            seconds(f"evaluate {name} --data {data} --episodes 200", place)  # fills the caches
            columns.append(
                [f"{seconds(line.format(name, data), place):.1f}" for line in lines.values()]
            )
    yield from zip(lines, *columns, strict=True)


def seconds(line: str, folder: Path | None = None) -> float:
    began = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "trajsim", *line.split()],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    return time.perf_counter() - began
