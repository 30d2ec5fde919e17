"""`trajsim train agent`: PPO in rounds, each followed by validation on the hard `val` suite."""

import time
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure

import trajsim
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
from trajsim._util.validation import Checked, parse
from trajsim.config import registry
from trajsim.config.options import Options, takes
from trajsim.data.leakage import training_record
from trajsim.data.scenarios import load_scenario
from trajsim.envs.sb3 import make_sb3
from trajsim.evaluation.demonstrations import demonstrations_in
from trajsim.evaluation.runs.run import RunLike
from trajsim.interfaces.scenario import Scenario

from . import ppo
from .curriculum import Curriculum
from .imitation import clone
from .mirror import Mirror, can_mirror

RATES = {"clean": "is_clean", "success": "is_success", "collision": "collision"}  # by their `info`
Share = Annotated[float, Field(gt=0, le=1)]


@dataclass(frozen=True)
class Recipe(Checked):
    """The hyperparameters of a PPO training. `recipes.toml` changes them by scenario."""

    steps: PositiveInt = 5_000_000
    rounds: PositiveInt = 8  # validations
    envs: PositiveInt = 512
    rollout: PositiveInt = 32  # steps of each environment between updates
    batch: Annotated[int, Field(ge=2)] = 512
    epochs: PositiveInt = 2
    learning_rate: PositiveFloat = 1.5e-3  # falls linearly to a twentieth
    gamma: Share = 0.985
    gae_lambda: Share = 0.9
    entropy: NonNegativeFloat = 0.0
    width: ppo.Width = 48
    curriculum: bool = True  # draw the episodes that it fails more often
    imitation_epochs: PositiveInt = 8
    suite: str = "hardest"
    validation_episodes: PositiveInt = 500
    reward: dict[str, float] = field(default_factory=dict)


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


class Outcomes(BaseCallback):
    """Counts how training episodes end, for the curves."""

    def __init__(self, show: Callable[[int], None]) -> None:
        super().__init__()
        self.show = show
        self.counts: Counter[str] = Counter()

    def _on_step(self) -> bool:
        for row in self.locals["dones"].nonzero()[0]:
            info = self.locals["infos"][row]
            self.counts.update({name: info[key] for name, key in RATES.items()}, episodes=1)
        self.show(self.num_timesteps)
        return True

    def _on_rollout_start(self) -> None:
        self.counts.clear()

    def _on_rollout_end(self) -> None:
        for name, rate in self.rates().items():
            self.logger.record(f"rollout/{name}_rate", rate)

    def rates(self) -> dict[str, float]:
        """The RATES of the episodes that ended in the latest rollout."""
        return {name: self.counts[name] / max(self.counts["episodes"], 1) for name in RATES}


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
    recipes = tomllib.loads(Path(__file__).with_name("recipes.toml").read_text(encoding="utf-8"))
    check_training_folder(out, resume)
    usual, blocks = recipes.get(scenario.settings.name, {}), registry.RISK_BLOCKS
    if resume:  # it goes on with the defaults that it began with
        begun = read_tensors(out / RESUME_FILE)[1].get("run", {})
        usual, blocks = begun.get("recipe", {}), begun.get("seen", {}).get("observation")
    recipe = parse(Recipe, usual | dict(settings or {}), "training settings")
    given["observation"] = given.get("observation") or blocks
    env = make_sb3(scenario, recipe.envs, suite=recipe.suite, reward=recipe.reward, **given)
    world, state = env.world, PolicyProgress()
    model = PPO(
        ppo.policy_class(env.core.simulator.features),
        Mirror(env) if can_mirror(env) else env,
        # Each round is a `learn` of its own, so the schedule goes by the whole run's steps.
        learning_rate=lambda _: recipe.learning_rate * max(1 - state.step / recipe.steps, 0.05),
        n_steps=recipe.rollout,
        batch_size=recipe.batch,
        n_epochs=recipe.epochs,
        gamma=recipe.gamma,
        gae_lambda=recipe.gae_lambda,
        ent_coef=recipe.entropy,
        policy_kwargs=ppo.network(recipe.width)
        | {"optimizer_kwargs": {"eps": 1e-5, "fused": True}},
        seed=key_of(seed) // 2,
        device=env.core.device,
    )
    seen = ppo.Seen.of(
        world.settings, env.core.simulator.predictor_name, env.core.simulator.features
    )
    run = {"seen": asdict(seen), "data": Path(world.dataset.name).name, "seed": seed}
    run |= {"fingerprint": world.dataset.fingerprint, "recipe": asdict(recipe)}
    if resume:
        run["recipe"] = {
            k: v for k, v in asdict(recipe).items() if k in {*usual, *(settings or ())}
        }
    run |= {"conditions": _conditions(Options.among(given, scenario=scenario)) or None}
    run |= (
        {}
        if demonstrations is None
        else {"demonstrations": Path(registry.label(demonstrations)).name}
    )
    if resume:
        state = PolicyProgress(**restore_training(out, run, model.policy, model.policy.optimizer))
        model.num_timesteps = state.step
        model.set_random_seed(key_of((seed, state.step)) // 2)  # or it would meet the same episodes
    elif demonstrations is not None:
        episodes = _episodes_of(demonstrations, Options.among(given, scenario=scenario))
        with progress_bar("imitating", recipe.imitation_epochs, progress) as show:
            epochs = recipe.imitation_epochs
            state.imitation_error = clone(model.policy, episodes, epochs, recipe.gamma, show)
    store_training(out, run, asdict(state), model.policy, model.policy.optimizer)
    model.set_logger(configure(str(out), ["tensorboard"] if find_spec("tensorboard") else []))

    with progress_bar("training ppo", recipe.steps, progress) as show:

        def advance(step: int) -> None:
            state.step = step
            show(step)

        outcomes = Outcomes(advance)
        callbacks = [outcomes, *([Curriculum(env)] if recipe.curriculum else [])]
        while state.step < recipe.steps:
            began = time.perf_counter()
            until = min(recipe.steps * (len(state.curve) + 1) // recipe.rounds, recipe.steps)
            model.learn(max(until - state.step, 1), callbacks, reset_num_timesteps=False)
            state.seconds += time.perf_counter() - began
            count = recipe.validation_episodes
            summary = trajsim.evaluate(
                scenario,
                agent=model.policy,  # alone, as it is saved: the mirror is only for training
                split="val",
                episodes=count,
                batch=count,
                **given | {"compile": given.get("compile") and None},  # the engine would not pay
            ).summary
            validation = {name: summary[f"{name}_rate"] for name in RATES}
            _record(model, state, outcomes.rates(), validation, out)
            if validation["clean"] + validation["success"] >= state.best_clean + state.best_success:
                state.best_clean, state.best_success = validation["clean"], validation["success"]
                state.best_step = state.step
                trained_on = run | {"step": state.step, "val_success": state.best_success}
                trained_on |= training_record(world.dataset)
                ppo.save(
                    model.policy,
                    ppo.PolicyHeader(seen, recipe.width, trained_on),
                    out / ppo.FILE_NAME,
                )
            store_training(out, run, asdict(state), model.policy, model.policy.optimizer)
            show(
                state.step,
                f"val clean {validation['clean']:.1%}, best {state.best_clean:.1%}",
            )
    model.logger.close()
    return {**run, **asdict(state), "looks_ahead": env.core.looks_ahead, "out": str(out)}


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
    model: PPO,
    state: PolicyProgress,
    training: dict[str, float],
    validation: dict[str, float],
    out: Path,
) -> None:
    row: dict[str, float] = {"step": state.step, "seconds": round(state.seconds, 1)}
    for name in validation:
        row |= {f"train_{name}": round(training[name], 4), f"val_{name}": validation[name]}
        model.logger.record(f"val/{name}_rate", validation[name])
    model.logger.dump(state.step)
    state.curve.append(row)
    write_atomically(out / "curve.csv", pd.DataFrame(state.curve).to_csv(index=False).encode())
