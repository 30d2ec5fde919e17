"""`trajsim train agent`: PPO in rounds, each followed by validation on the hard `val` suite."""

import time
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from stable_baselines3.common.logger import configure
from stable_baselines3.common.policies import ActorCriticPolicy

from trajsim._compile.compiler import should_compile
from trajsim._util.devices import pick_device
from trajsim._util.errors import InputError, exit_as_error
from trajsim._util.files import write_atomically
from trajsim._util.locks import locks_out_folder
from trajsim._util.noise import key_of
from trajsim._util.progress import progress_bar
from trajsim._util.tensor_files import (
    RESUME_FILE,
    check_training_folder,
    read_tensors,
    restore_training,
    store_training,
)
from trajsim._util.validation import parse
from trajsim.config import registry
from trajsim.config.options import EnvOptions, Options, takes
from trajsim.data.leakage import training_record
from trajsim.data.scenarios import load_scenario
from trajsim.engine.stages import Mode
from trajsim.episodes.world import World
from trajsim.evaluation.demonstrations import demonstrations_in
from trajsim.evaluation.evaluator import Evaluator
from trajsim.evaluation.metrics.summary import summarise
from trajsim.evaluation.runs.run import RunLike
from trajsim.interfaces.scenario import Scenario
from trajsim.simulator import Simulator

from . import ppo
from .imitation import clone
from .learner import Learner, Recipe

RATES = ("clean", "success", "collision")
STEPS_THAT_REPAY_COMPILING = 200_000


@dataclass
class PolicyProgress:
    """How far a PPO training has come. It is saved for resuming."""

    step: int = 0
    seconds: float = 0.0
    best_step: int = 0
    best_success: float = -1.0
    best_clean: float = 0.0
    imitation_error: float | None = None
    curve: list[dict[str, float]] = field(default_factory=list)  # a row a round


@exit_as_error()
@takes(Options, without=["split", "suite"])
@locks_out_folder
def train(
    scenario: str | Path | Scenario,
    out: str | Path,
    *,
    settings: Mapping[str, Any] | None = None,
    demonstrations: RunLike | None = None,
    seed: int = 0,
    resume: bool = False,
    progress: bool = True,
    **given: Any,
) -> dict[str, Any]:
    """Train into the folder `out`, keeping the policy that validates best.

    Args:
        settings: Changes to the scenario's `Recipe`.
        demonstrations: A run on `train`, or a Minari dataset, to imitate before PPO begins.
        **given: The fields of `Options`, for training and validation alike.

    Returns:
        The record of the training.
    """
    out, scenario = Path(out), load_scenario(scenario)
    check_training_folder(out, resume)
    usual = usual_recipe(scenario.settings.name, pick_device(given.get("device")))
    blocks = registry.RISK_BLOCKS
    if resume:  # it goes on with the defaults that it began with
        begun = read_tensors(out / RESUME_FILE)[1].get("run", {})
        usual, blocks = begun.get("recipe", {}), begun.get("seen", {}).get("observation")
    recipe = parse(Recipe, usual | dict(settings or {}), "training settings")
    given["observation"] = given.get("observation") or blocks
    options, state = Options.among(given, scenario=scenario), PolicyProgress()
    learner = make_learner(scenario, recipe, seed, given)
    simulator, policy, world = learner.simulator, learner.policy, learner.simulator.world
    seen = ppo.Seen.of(world.settings, simulator.predictor_name, simulator.features)
    run = {"seen": asdict(seen), "data": Path(world.dataset.name).name, "seed": seed}
    run |= {"fingerprint": world.dataset.fingerprint, "recipe": asdict(recipe)}
    if resume:
        run["recipe"] = {
            k: v for k, v in asdict(recipe).items() if k in {*usual, *(settings or ())}
        }
    run |= {"conditions": _conditions(options) or None}
    if demonstrations is not None:
        run |= {"demonstrations": Path(registry.label(demonstrations)).name}
    if resume:
        state = PolicyProgress(**restore_training(out, run, policy, policy.optimizer))
    elif demonstrations is not None:
        episodes, epochs = _episodes_of(demonstrations, options), recipe.imitation_epochs
        with progress_bar("imitating", epochs, progress) as show:
            state.imitation_error = clone(policy, episodes, epochs, recipe.gamma, show)
    store_training(out, run, asdict(state), policy, policy.optimizer)
    validator = _validator(options, policy, simulator.compiled and simulator.device.type == "cpu")
    logger = configure(str(out), ["tensorboard"] if find_spec("tensorboard") else [])

    def log(figures: dict[str, float]) -> None:
        for name, value in figures.items():
            logger.record(name, value)
        logger.dump(state.step)

    with progress_bar("training ppo", recipe.steps, progress) as show:
        learner.reset(key_of((seed, state.step)))  # or a resumed run would meet the same episodes
        while state.step < recipe.steps:
            began = time.perf_counter()
            until = min(recipe.steps * (len(state.curve) + 1) // recipe.rounds, recipe.steps)
            for _ in range(state.step, max(until, state.step + 1), recipe.envs * recipe.rollout):
                rate = recipe.learning_rate * max(1 - state.step / recipe.steps, 0.05)
                figures = learner.learn(rate)
                state.step += recipe.envs * recipe.rollout
                log(figures)
                show(state.step)
            state.seconds += time.perf_counter() - began
            validation = _validate(validator, recipe.validation_episodes)
            log({f"val/{name}_rate": value for name, value in validation.items()})
            _record(state, figures, validation, out)
            if validation["clean"] + validation["success"] >= state.best_clean + state.best_success:
                state.best_clean, state.best_success = validation["clean"], validation["success"]
                state.best_step = state.step
                trained_on = run | {"step": state.step, "val_success": state.best_success}
                trained_on |= training_record(world.dataset)
                header = ppo.PolicyHeader(seen, recipe.width, trained_on)
                ppo.save(policy, header, out / ppo.FILE_NAME)
            store_training(out, run, asdict(state), policy, policy.optimizer)
            show(state.step, f"val clean {validation['clean']:.1%}, best {state.best_clean:.1%}")
    logger.close()
    looks_ahead = bool(simulator.predictor and simulator.predictor.looks_ahead)
    return {**run, **asdict(state), "looks_ahead": looks_ahead, "out": str(out)}


def usual_recipe(scenario: str, device: torch.device) -> dict[str, Any]:
    """What `recipes.toml` changes in the Recipe for this scenario, on this kind of device."""
    recipes = tomllib.loads(Path(__file__).with_name("recipes.toml").read_text(encoding="utf-8"))
    return recipes["scenarios"].get(scenario, {}) | recipes["devices"].get(device.type, {})


def make_learner(
    scenario: str | Scenario, recipe: Recipe, seed: int, given: Mapping[str, Any]
) -> Learner:
    """A Learner with a new policy, in the `train` split. `given` holds fields of `Options`."""
    chosen = {"suite": recipe.suite, "reward": recipe.reward, "compile": False}
    options = EnvOptions.for_learning(scenario, {**given, **chosen})
    mode = Mode(features=True, history=False)
    simulator = Simulator.adapted(options, recipe.envs, mode)
    pays = recipe.steps >= STEPS_THAT_REPAY_COMPILING
    simulator.compile(should_compile(given.get("compile"), pays, simulator.device))
    torch.manual_seed(key_of(seed))
    policy = ppo.policy_class(simulator.features)(
        simulator.observation_space,
        simulator.action_space,
        lambda _: recipe.learning_rate,
        optimizer_kwargs={"eps": 1e-5, "fused": True},
        **ppo.network(recipe.width),
    )
    return Learner(simulator, policy.to(simulator.device), recipe)


def _validator(options: Options, policy: ActorCriticPolicy, compiles: bool) -> Evaluator:
    options = replace(options, split="val", compile=None)
    return Evaluator(World.load(options), options, policy, long=compiles)


def _validate(validator: Evaluator, most: int) -> dict[str, float]:
    places = np.unique(validator.world.suite.places(most))
    summary = summarise(validator.tables(places, len(places))["episodes"], {})
    return {name: summary[f"{name}_rate"] for name in RATES}


def _episodes_of(source: RunLike, options: Options) -> Iterator[dict[str, Any]]:
    about, episodes = demonstrations_in(source, options)
    if about.get("split", "train") != "train":
        raise InputError(
            f"these demonstrations are of the {about['split']} split, on which policies are "
            "scored; make them with --split train"
        )
    return episodes


def _conditions(options: Options) -> dict[str, Any]:
    """The traffic and the sensing, where they are not the usual ones."""
    traffic = {"traffic": registry.label(options.traffic)} if options.traffic != "replay" else {}
    return traffic | ({"sensing": dict(options.sensing)} if options.sensing else {})


def _record(
    state: PolicyProgress, figures: dict[str, float], validation: dict[str, float], out: Path
) -> None:
    row: dict[str, float] = {"step": state.step, "seconds": round(state.seconds, 1)}
    for name, rate in validation.items():
        row |= {f"train_{name}": round(figures[f"rollout/{name}_rate"], 4), f"val_{name}": rate}
    state.curve.append(row)
    write_atomically(out / "curve.csv", pd.DataFrame(state.curve).to_csv(index=False).encode())
