"""`trajsim.Simulator`: the one loop, on which every other interface is an adapter."""

from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional

from trajsim._compile.compiler import Compiler, should_compile
from trajsim._util import noise
from trajsim._util.devices import pick_device
from trajsim._util.errors import InputError, check_count
from trajsim._util.progress import progress_bar
from trajsim._util.trees import plain_copy, replaced, take_rows, to_device
from trajsim.config import registry
from trajsim.config.options import Compiling, EnvOptions, RewardTerm, takes
from trajsim.config.settings import RewardWeights, Settings
from trajsim.datatypes.observation import Observation
from trajsim.datatypes.robot import Robot
from trajsim.datatypes.site import Site
from trajsim.datatypes.state import SimState, State, Transition
from trajsim.dynamics.actions import Actions
from trajsim.engine.engine import Engine
from trajsim.engine.observe import observe
from trajsim.engine.stages import FastStages, Mode, View
from trajsim.episodes.perturbations import original
from trajsim.episodes.world import World, check_forecast_options
from trajsim.forecasting.in_loop import Driver, LoopForecaster
from trajsim.forecasting.loading import load_predictor, name_of
from trajsim.forecasting.survey import survey
from trajsim.interfaces.numpy_predictor import NumpyPredictor
from trajsim.interfaces.predictor import Predictor
from trajsim.interfaces.scenario import Scenario
from trajsim.interfaces.snapshot import Snapshot, Snapshots
from trajsim.sensors.features import Features
from trajsim.traffic.learned import Learned

COMPILING_PAYS_FROM = 1024  # environments; so many are there to be run for long
Seeds = int | Sequence[int | None] | None
Faults = Tensor | None
Phase = Literal["own", "due", "between"]  # of the forecasts: each row's own, or one for all


class Simulator:
    """A batched simulator whose `reset` and `step` are pure functions of a state.

    It keeps nothing between calls and never changes a state, so any state can be kept, and stepped
    again with other actions.

    Args:
        scenario: A built-in name, a scenario file, `file.py:Name` or a Scenario.
        num_envs: The number of episodes that `reset` begins.
        **given: The options of the environments, but for `render_mode`. As there, the split is
            `train` by default.

    Attributes:
        features: Turns an Observation into the Gymnasium observation, a dict of tensors.
        reward_terms: The names of the columns of `Transition.terms`.
    """

    _graphs: dict[Phase, Callable[..., Any]]  # `_step` as CUDA graphs
    _site: Site | None = None  # of each recording, if a predictor reads it

    @takes(EnvOptions, without=["render_mode"])
    def __init__(self, scenario: str | Path | Scenario, *, num_envs: int = 1, **given: Any) -> None:
        self._load(EnvOptions.for_learning(scenario, given), num_envs, Mode())
        for predictor in self.stateful_predictors:
            raise InputError(
                f"{registry.label(predictor)} keeps state of its own, so a state could not be "
                "branched; give a function or a trajsim.Predictor"
            )

    @classmethod
    def adapted(
        cls, options: EnvOptions, num_envs: int, mode: Mode, world: World | None = None
    ) -> Self:
        """A Simulator in an environment's or evaluation's mode. A given world is not reloaded."""
        simulator = cls.__new__(cls)
        simulator._load(options, num_envs, mode, world)
        return simulator

    @classmethod
    def of_engine(cls, engine: Engine, mode: Mode) -> Self:
        """A Simulator that only steps and observes an engine's states, with no predictor."""
        simulator = cls.__new__(cls)
        simulator._configure(
            1, mode, Features((), engine.settings, engine.device), "continuous", {}
        )
        simulator._assemble(engine, None, None)
        return simulator

    @property
    def settings(self) -> Settings:
        """The scenario's settings, with the changes that the options make."""
        return self.engine.settings

    @property
    def episode_ids(self) -> list[str]:
        """The ids of the suite's episodes, which `state.scene.episode` indexes."""
        return self.world.suite.ids

    @property
    def action_space(self) -> spaces.Space[Any]:
        """The action space of one episode."""
        return self.actions.space

    @property
    def observation_space(self) -> spaces.Dict:
        """The space of one episode's `features`."""
        return self.features.space()

    @property
    def stateful_predictors(self) -> list[NumpyPredictor]:
        """The predictors whose state is not in the SimState. Only environments take those."""
        predictors = self.predictor, self.driver and self.driver.predictor
        return [each for each in predictors if isinstance(each, NumpyPredictor) and each.stateful]

    def reset(
        self,
        seed: Seeds = None,
        episodes: Sequence[str | int | None] | None = None,
        *,
        after: SimState | None = None,
    ) -> tuple[SimState, Any]:
        """Begin a batch of episodes.

        Args:
            seed: Row i takes `seed + i`; or one seed for each row. It picks the episode and the
                noise. A row with none gets a random one.
            episodes: An id or a number for each row, or None to let its seed pick. The batch is
                then of that length.
            after: An earlier state. Rows with no seed go on with the sequence of episodes they had.

        Returns:
            The state, and its Observation.
        """
        count = self.num_envs if episodes is None else len(episodes)
        check_count("the number of episodes", count)
        keys, draws = self._keys(seed, count, after)
        episode = self.engine.draw(keys, draws)
        if chosen := {
            row: e for row, e in enumerate(() if episodes is None else episodes) if e is not None
        }:
            episode[list(chosen)] = episode.new_tensor(
                [*map(self.world.suite.index, chosen.values())]
            )
        state = plain_copy(SimState.beginning(self.engine.reset(episode, keys, draws + 1)))
        state = self._forecast(state, None)
        return state, self._shown(self.stages.look(state, eager=True))

    def step(
        self, state: SimState, action: Any, plan: Tensor | None = None
    ) -> tuple[SimState, Any, Transition]:
        """Advance each episode by one step.

        An episode that has ended stays as it is, with its outcome and no reward.

        Args:
            state: From `reset`, `step` or `SimState.take`, with any number of rows B.
            action: (B, A), or (B,) if actions are discrete; a tensor or an array.
            plan: (B, T, D) metres: where each robot means to be after this step and each of the
                next. A `conditional` predictor then forecasts the others given that.

        Returns:
            The next state, its Observation, and what happened in the step.
        """
        after, view, transition = self._advance(state, action, "own", plan)
        if self._own_terms:
            transition = self._with_own_terms(transition, view, state.running)
        return after, self._shown(view), transition

    def step_together(
        self, state: SimState, action: Any, clock: int
    ) -> tuple[SimState, Any, Transition]:
        """A `step` for training, after which an episode that has ended gives way to the next.

        It waits to do so until a forecast is due. All rows are then due at the same steps, and a
        GPU, which cannot choose rows, forecasts only at those.

        Args:
            state: From `reset`, or the last call of this.
            action: As for `step`.
            clock: The steps since `reset`, counting this one.

        Returns:
            As `step` does. The Transition is of the episode that took the step.
        """
        if self._own_terms:
            raise InputError("step_together takes only numbers as reward terms")
        waits = self.forecaster and clock % self.forecaster.every
        after, view, transition = self._advance(state, action, "between" if waits else "due")
        return after, self._shown(view), transition

    def restart(self, state: SimState, marked: Any) -> tuple[SimState, Any]:
        """Begin the next episode in some rows.

        Args:
            state: A state of B rows.
            marked: (B,) bool, the rows to restart, such as `~state.running`.

        Returns:
            The state, in which the other rows are as they were, and its Observation.
        """
        state = self.begin_anew(state, marked)
        return state, self.observe(state)

    def begin_anew(self, state: SimState, marked: Any) -> SimState:
        """The state that `restart` gives, for a caller that will observe only some rows."""
        marked = torch.as_tensor(marked, device=self.device)
        if marked.dtype != torch.bool or marked.shape != state.running.shape:
            raise InputError(f"restart needs one bool for each of {len(state.running)} rows")
        return self._forecast(self.stages.restart(state, marked), marked)

    def observe(self, state: SimState) -> Any:
        """The Observation of a state."""
        return self._shown(self.stages.look(state))

    def snapshot(self, state: SimState, row: int = 0) -> Snapshot:
        """One row of a state, as a NumPy planner sees it."""
        check_count("row", row, least=0, most=state.running.shape[0] - 1)
        one = take_rows(state, slice(row, row + 1))
        observation = self.for_agent(one, observe(self.engine, one, for_planning=True))
        return Snapshots(observation, [layout.free for layout in self.world.layouts])[0]

    def for_agent(
        self, state: SimState, seen: Observation, looks_ahead: bool = False
    ) -> Observation:
        """A state's Observation with its episodes' ids; and if it `looks_ahead`, their owners."""
        episode = state.scene.episode
        recorded = self.engine.episodes.recorded[episode] if looks_ahead else None
        ids = np.array([self.episode_ids[each] for each in episode.tolist()], dtype=object)
        return seen._replace(episode=ids, recorded=recorded, running=state.running)

    def follow(self, scene: State, robot: Robot) -> State:
        """Advance a scene by one step in which the robot goes to this state. Nothing is judged."""
        if self.driver:
            scene, faults = self.driver.steer(scene)
            self.driver.check(faults)
        return self.engine.advance(scene, robot)

    def compile(self, how: Compiling = "if possible") -> None:
        """Run compiled from now on. Each part is compiled when it is first used."""
        compiler = Compiler(how, self.device, self.mode.single)
        self.stages.compile(compiler)
        models = [each for each in (self.forecaster, self.driver) if each]
        for each in models:
            each.compile(compiler)
        # An evaluation times its predictor, which a graph would hide.
        if not self.mode.scoring and all(each.predictor.capturable for each in models):
            capture = self.stages.in_use.capture
            self._graphs = {p: capture(partial(self._step, phase=p)) for p in get_args(Phase)}
        self.compiled = bool(how)

    def with_engine(self, engine: Engine) -> Self:
        """An eager copy with the same options and predictor, on another engine."""
        other = copy(self)
        other._assemble(engine, self.predictor, self.driver.predictor if self.driver else None)
        return other

    def __deepcopy__(self, memo: Any) -> Self:
        """Itself, since it keeps no state; unless a NumPy predictor does."""
        if not self.stateful_predictors:
            return self
        other, driver = copy(self), self.driver.predictor if self.driver else None
        other._assemble(self.engine, *deepcopy((self.predictor, driver), memo))
        other.compile(self.stages.compiler.how)
        return other

    def _advance(
        self, state: SimState, action: Any, phase: Phase, plan: Tensor | None = None
    ) -> tuple[SimState, View, Transition]:
        controls = self.actions.to_controls(action, state.running.shape[0])
        graph = plan is None and self.stages.capturable and self._graphs.get(phase)
        run = graph or partial(self._step, phase=phase, plan=plan)
        after, view, transition, driver_faults, forecast_faults = run(state, controls)
        if self.driver:
            self.driver.check(driver_faults)
        if self.forecaster:
            self.forecaster.check(forecast_faults)
        return after, view, transition

    def _step(
        self, state: SimState, controls: Tensor, phase: Phase, plan: Tensor | None = None
    ) -> tuple[SimState, View, Transition, Faults, Faults]:
        """Steer the traffic, move, forecast, observe. It reads no values, to suit a CUDA graph."""
        driver_faults = forecast_faults = None
        moving = None if self.mode.autoreset else state.running
        if self.driver:
            scene, driver_faults = self.driver.steer(state.scene, moving)
            state = replaced(state, scene=scene)
        if not self.forecaster and phase == "own":
            state, transition, view = self.stages.move_and_look(state, controls)
            return state, view, transition, driver_faults, None
        state, transition = self.stages.move(state, controls)
        if phase == "due":
            state, moving = self.stages.restart(state, ~state.running), None
        if self.forecaster and phase != "between":
            rows = state.running if self.mode.scoring else moving
            scene = state.scene if plan is None else self._planning(state.scene, plan)
            cache, forecast_faults = self.forecaster.refresh(scene, state.forecast, rows)
            state = replaced(state, forecast=cache)
        return state, self.stages.look(state), transition, driver_faults, forecast_faults

    def _planning(self, scene: State, plan: Tensor) -> State:
        """The scene, a step after a plan (B, T, D) was made, with that at the predictor's step."""
        (scenes, dimensions), settings = scene.robot.position.shape, self.settings
        if plan.ndim != 3 or (plan.shape[0], plan.shape[2]) != (scenes, dimensions):
            raise InputError(f"plan must be ({scenes}, T, {dimensions}), not {tuple(plan.shape)}")
        ahead = plan[:, settings.stride :: settings.stride].to(scene.robot.position)
        missing = settings.forecast.future - ahead.shape[1]
        return replaced(scene, plan=functional.pad(ahead, (0, 0, 0, missing), value=torch.nan))

    def _forecast(self, state: SimState, rows: Tensor | None) -> SimState:
        """The state with a first forecast for the rows (B,) that have just begun, or for all."""
        if not self.forecaster:
            return state
        cache, faults = self.forecaster.refresh(state.scene, state.forecast, rows)
        self.forecaster.check(faults)
        return replaced(state, forecast=cache)

    def _shown(self, view: View) -> Observation | dict[str, Tensor] | None:
        return view.features if self.mode.features else view.observation

    def _with_own_terms(self, transition: Transition, view: View, moved: Tensor) -> Transition:
        """Add the reward terms that are users' functions."""
        assert view.observation is not None
        reward, terms = (
            transition.reward,
            dict(zip(self.reward_terms, transition.terms.T, strict=False)),
        )
        for name, term in self._own_terms.items():
            value = torch.as_tensor(term(view.observation, transition)).to(reward)
            if value.shape != reward.shape:
                raise InputError(f"reward term {name!r} must give one value for each environment")
            terms[name] = value.masked_fill(~moved, 0)
            reward = reward + terms[name]
        return replaced(transition, reward=reward, terms=torch.stack(list(terms.values()), 1))

    def _keys(self, seed: Seeds, count: int, after: SimState | None) -> tuple[Tensor, Tensor]:
        """Each row's noise key, and how many episodes it has drawn: (B,) each."""
        if after is None:
            keys = torch.tensor(
                np.random.default_rng().integers(2**32, size=count), device=self.device
            )
            draws = torch.zeros_like(keys)
        elif len(after.running) != count:
            raise InputError(f"`after` has {len(after.running)} rows, but {count} are to be reset")
        else:
            keys, draws = after.scene.seed.clone(), after.scene.draws.clone()
        seeds = range(int(seed), int(seed) + count) if isinstance(seed, int | np.integer) else seed
        if seeds is not None and np.array(seeds, dtype=object).shape != (count,):
            raise InputError(f"seed needs one value for each of {count} environments")
        if given := {
            row: s for row, s in enumerate(() if seeds is None else seeds) if s is not None
        }:
            keys[list(given)] = keys.new_tensor([*map(noise.key_of, given.values())])
            draws[list(given)] = 0
        return keys, draws

    def _load(
        self, options: EnvOptions, num_envs: int, mode: Mode, world: World | None = None
    ) -> None:
        check_count("num_envs", num_envs)
        device = pick_device(options.device or ("cpu" if num_envs == 1 else None))
        check_forecast_options([options])
        with progress_bar(f"preparing {options.data}", None, world is None):
            self.world = world = world or World.load(options).with_episodes(options.episodes)
        predictor = load_predictor(options.predictor, world.task, device)
        self.predictor_name = name_of(options.predictor, predictor)
        world.check_unseen(predictor, f"the predictor {self.predictor_name}")
        features = Features.load(options.observation, world.settings, predictor is not None, device)
        history = (
            mode.history or predictor is not None or any(b.reads_history for b in features.blocks)
        )
        engine = world.engine(device, history=history, free_motion=mode.free_motion)
        self._configure(num_envs, mode, features, options.action, options.own_reward_terms)
        driver = _driver_of(engine, world)
        if any(each and each.reads_site for each in (predictor, driver)) and world.is_on_site:
            recordings = [replace(r, name=original(r.name)) for r in world.recordings]
            self._site = to_device(
                survey(world.dataset, world.task, device).site(recordings), device
            )
        self._assemble(engine, predictor, driver)
        if how := should_compile(options.compile, num_envs >= COMPILING_PAYS_FROM, device):
            self.compile(how)

    def _configure(
        self,
        num_envs: int,
        mode: Mode,
        features: Features,
        action: str,
        own_terms: dict[str, RewardTerm],
    ) -> None:
        self.num_envs, self.mode, self.features = num_envs, mode, features
        self._discrete, self._own_terms = action == "discrete", own_terms
        self.reward_terms = list({f.name: None for f in fields(RewardWeights)} | own_terms)

    def _assemble(
        self, engine: Engine, predictor: Predictor | None, driver: Predictor | None
    ) -> None:
        self.engine, self.device, self.predictor = engine, engine.device, predictor
        self.actions = Actions(engine.action_space, self._discrete, engine.device)
        self.stages = FastStages(engine, self.mode, self.features, bool(self._own_terms))
        site = self._site and take_rows(
            self._site, engine.timeline.recording(engine.episodes.frame)
        )
        self.forecaster = None if predictor is None else LoopForecaster(engine, predictor, site)
        self.driver = None if driver is None else Driver(engine, driver, site)
        self.compiled = False
        self._graphs = {}


def _driver_of(engine: Engine, world: World) -> Predictor | None:
    """The predictor that drives the traffic, if that is learned."""
    if not isinstance(engine.traffic, Learned):
        return None
    name = registry.label(engine.traffic.predictor)
    driver = load_predictor(engine.traffic.predictor, world.task, engine.device)
    if driver is None or driver.looks_ahead:
        raise InputError(f"{name} cannot drive traffic; name a predictor that forecasts")
    world.check_unseen(driver, f"the traffic's predictor {name}")
    return driver
