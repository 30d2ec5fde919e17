"""Other simulators from PyPI, in environment steps a second on one thread."""

import contextlib
import io
import json
import tempfile
from itertools import cycle
from pathlib import Path

import gymnasium as gym
import numpy as np
from timing import rate


def gym_rate(env: gym.Env) -> float:
    """Random actions, with resets."""
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = cycle([env.action_space.sample() for _ in range(101)])

    def step() -> None:
        if any(env.step(next(actions))[2:4]):
            env.reset()

    return rate(step)


def cartpole() -> float:
    return gym_rate(gym.make("CartPole-v1"))


def highway_roundabout() -> float:
    import highway_env  # noqa: F401

    newest = max(id for id in gym.registry if id.startswith("roundabout-v"))
    return gym_rate(gym.make(newest))


def pyrvo_orca(agents: int = 60) -> float:
    """Agents cross a square to random goals. There is no observation and no metric."""
    import pyrvo

    rng, simulator = np.random.default_rng(0), pyrvo.RVOSimulator(0.2, 10, 16, 4, 4, 0.3, 2)
    goals = rng.uniform(-15, 15, (agents, 2)).tolist()
    for x, y in rng.uniform(-15, 15, (agents, 2)).tolist():
        simulator.add_agent((x, y))

    def step() -> None:
        for agent, (x, y) in enumerate(goals):
            position = simulator.get_agent_position(agent)
            dx, dy = x - position.x, y - position.y
            distance = (dx * dx + dy * dy) ** 0.5
            if distance < 1:
                goals[agent] = rng.uniform(-15, 15, 2).tolist()
            simulator.set_agent_pref_velocity(agent, (1.5 * dx / distance, 1.5 * dy / distance))
        simulator.do_step()

    return rate(step)


def vmas_navigation(envs: int = 4096) -> float:
    import vmas

    env = vmas.make_env("navigation", num_envs=envs, device="cpu", n_agents=10, seed=0)
    actions = env.get_random_actions()
    return rate(lambda: env.step(actions), envs)


def ir_sim(agents: int = 20) -> float:
    group = {
        "number": agents,
        "distribution": {"name": "circle", "radius": 12, "center": [15, 15]},
        "kinematics": {"name": "omni"},
        "shape": [{"name": "circle", "radius": 0.3}],
        "behavior": {
            "name": "rvo",
            "wander": True,
            "range_low": [0, 0, -3],
            "range_high": [30, 30, 3],
        },
    }
    world = {"height": 30, "width": 30, "step_time": 0.2, "collision_mode": "unobstructed"}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        import irsim

        (path := Path(folder, "world.yaml")).write_text(
            json.dumps({"world": world, "robot": [group]})
        )
        env = irsim.make(str(path), display=False, disable_all_plot=True, log_level="ERROR")
        return rate(env.step)


PEERS = {
    "CartPole": cartpole,
    "pyrvo, 60 agents": pyrvo_orca,
    "VMAS, 4,096 envs": vmas_navigation,
    "ir-sim, 20 agents": ir_sim,
    "highway-env roundabout": highway_roundabout,
}
