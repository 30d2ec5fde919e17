"""What every environment shares: a Simulator and its present state, with arrays at the edge."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, wraps
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from trajsim._compile.compiler import should_compile
from trajsim._util import cache
from trajsim._util.errors import InputError
from trajsim._util.trees import map_tensors, plain_copy, to_device
from trajsim.config import registry
from trajsim.config.options import EnvOptions
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.state import (
    COLLISION,
    OUT_OF_BOUNDS,
    RULES,
    RUNNING,
    SUCCESS,
    TIMEOUT,
    SimState,
    Transition,
)
from trajsim.dynamics.described import describe
from trajsim.engine.stages import Mode
from trajsim.envs.episode_ids import EpisodeIds
from trajsim.interfaces.snapshot import Snapshot
from trajsim.simulator import Seeds, Simulator

Arrays = dict[str, Array]
# A small batch is compiled once it has spent about as long in eager steps as compiling takes. A
# step of DOUBLES_AT environments takes twice as long as a step of one.
EAGER_STEPS, DOUBLES_AT = 25_000, 64
COSTS = tuple(f"cost_{rule}" for rule in RULES)
ENDED = "the episode has ended; call reset() before the next step"


class EnvState(NamedTuple):
    """A saved state of an environment, from `get_state`."""

    simulation: SimState
    world: str  # a fingerprint of its data, suite, settings and parts
    predictors: list[Any]  # the objects of NumPy predictors that keep state


def _without_gradients[Method: Callable[..., Any]](method: Method) -> Method:
    """Run a method in inference mode, or under `no_grad` if the environment gives tensors.

    Inference mode is the faster, but its tensors could not be used to train a user's network.
    """

    @wraps(method)
    def call(self: "EnvCore", *arguments: Any) -> Any:
        with torch.no_grad() if self.tensors else torch.inference_mode():
            return method(self, *arguments)

    return cast(Method, call)


class EnvCore:
    """A Simulator and the present state of B environments.

    It takes and gives NumPy arrays, or with `tensors`, tensors on its device.
    """

    def __init__(
        self, count: int, options: EnvOptions, tensors: bool = False, history: bool = False
    ) -> None:
        """`history` keeps the others' past for snapshots, as a single environment always does."""
        self.count, self.tensors, self.render_mode = count, tensors, options.render_mode
        history = history or count == 1 or bool(self.render_mode)
        mode = Mode(autoreset=True, features=True, history=history, single=count == 1)
        self.simulator = simulator = Simulator.adapted(options, count, mode)
        self.world, self.device = simulator.world, simulator.device
        self.ids = np.array(simulator.episode_ids, dtype=object)
        self.looks_ahead = simulator.predictor is not None and simulator.predictor.looks_ahead
        later = should_compile(options.compile, self.render_mode != "human", self.device)
        self.eager_steps = EAGER_STEPS * DOUBLES_AT // (DOUBLES_AT + count) if later else -1
        self.unmarked = torch.zeros(count, dtype=torch.bool, device=self.device)
        self.one = self._out(torch.ones((), device=self.device))  # turns flags into costs
        self.state: SimState | None = None
        self.viewer: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "viewer": None}  # a window cannot be copied; it opens again

    @property
    def now(self) -> SimState:
        """The present state."""
        if self.state is None:
            raise InputError("call reset() first")
        return self.state

    @_without_gradients
    def reset(
        self, seed: Seeds, episodes: Sequence[str | int | None] | None
    ) -> tuple[Arrays, Arrays]:
        """Reset as `Simulator.reset` does, and give the observations and `info`."""
        simulator, state = self.simulator, self.state
        if simulator.compiled and state is not None and seed is None and episodes is None:
            # The compiled step begins episodes too, which spares compiling anything else.
            ended, idle = state.ended(~self.unmarked), simulator.actions.zeros(self.count)
            self.state, features, _ = simulator.step(ended, idle)
        else:
            self.state, features = simulator.reset(seed, episodes, after=state)
        return self._export(features), self.reset_info() | self.describe()

    @_without_gradients
    def step(self, actions: Any) -> tuple[Arrays, Array, Array, Arrays]:
        """Take a step. Gives observations, rewards, which episodes ended, and the step's `info`.

        Environments that had ended begin anew instead. Every end is terminal, a timeout too: the
        time left is observed and missing it is penalised, so no value lies beyond it.
        """
        if self.eager_steps == 0 and not self.simulator.compiled:
            self.simulator.compile()
        self.eager_steps -= 1
        self.state, features, transition = self.simulator.step(self.now, actions)
        return self._export(features), *self._report(transition)

    @_without_gradients
    def restart(self, marked: Array) -> Arrays:
        """Begin the next episode in the environments marked (B,). Gives all the observations."""
        self.state, features = self.simulator.restart(self.now, marked)
        return self._export(features)

    @_without_gradients
    def restart_rows(self, marked: Array) -> Arrays:
        """Like `restart`, but it gives the observations of the marked environments alone."""
        self.state = self.simulator.begin_anew(self.now, marked)
        return self._export(
            self.simulator.observe(self.state.take(np.flatnonzero(marked).tolist()))
        )

    @_without_gradients
    def truncate(self, steps: int) -> Array:
        """End the episodes that have taken so many steps, and give which they are."""
        marked = self.now.scene.step >= steps
        self.state = self.now.ended(marked, TIMEOUT)
        return self._out(marked)

    @_without_gradients
    def get_state(self) -> EnvState:
        """A copy of all that the environments need to go on from here."""
        return EnvState(plain_copy(self.now), self._identity, deepcopy(self._predictor_objects()))

    @_without_gradients
    def set_state(self, saved: EnvState) -> Arrays:
        """Restore a state from `get_state`, and give its observations."""
        self.check_state(saved)
        for objects, kept in zip(self._predictor_objects(), saved.predictors, strict=True):
            objects.clear()
            objects.update(deepcopy(kept))
        self.state = plain_copy(to_device(saved.simulation, self.device))
        return self._export(self.simulator.stages.look(self.now, eager=True).features)

    def check_state(self, saved: EnvState) -> None:
        """Refuse a state that is not of environments like these."""
        if not isinstance(saved, EnvState):
            raise InputError(f"set_state takes what get_state gave, not a {type(saved).__name__}")
        ours = self.simulator.reset()[0] if self.state is None else self.state
        if saved.world != self._identity or _shapes(saved.simulation) != _shapes(ours):
            raise InputError("this state is of an environment with other options")

    @_without_gradients
    def snapshot(self, row: int) -> Snapshot:
        """One environment as a NumPy planner sees it."""
        return self.simulator.snapshot(plain_copy(self.now), row)

    @_without_gradients
    def render(self, row: int) -> Array | None:
        """A frame of one environment, unless it goes to a window."""
        if self.viewer is None:
            window = self.render_mode == "human"
            self.viewer = registry.load(registry.LIVE_VIEW)(self.world, window, self.looks_ahead)
        return self.viewer.show(self.simulator.engine, self.now, row)

    def close(self) -> None:
        """Close any window."""
        if self.viewer is not None:
            self.viewer.close()
            self.viewer = None

    def describe(self, episode: Tensor | None = None) -> dict[str, Any]:
        """The part of `info` that names these episodes (B,), by default the ones under way."""
        episode = self.now.scene.episode if episode is None else episode
        stays = self.tensors and not episode.is_cpu
        return {
            "episode_id": EpisodeIds(self.ids, episode)
            if stays
            else self.ids[episode.numpy(force=True)],
            "data": np.array([self.world.dataset.name], dtype=object).repeat(self.count),
            "looks_ahead": np.full(self.count, self.looks_ahead),
        }

    def reset_info(self) -> Arrays:
        """The keys that `step` adds to `info`, with their values before an episode's first step."""
        zero = torch.zeros(self.count, device=self.device)
        terms, code = zero.new_zeros(self.count, len(self.simulator.reward_terms)), zero.long()
        no, breaches = self.unmarked, self.unmarked[:, None].expand(-1, len(RULES))
        like = Transition(zero, terms, code, no, code, zero, zero, zero, breaches, no, no)
        return self._report(self.simulator.engine.idle(like))[2]

    def nobody(self) -> Array:
        """A flag for each environment, all false."""
        return self._out(self.unmarked.clone())

    @cached_property
    def _identity(self) -> str:
        """A fingerprint of all that a state depends on."""
        simulator, world = self.simulator, self.world
        settings = replace(world.settings, robot=describe(world.settings.robot))
        parts = simulator.predictor_name, type(simulator.engine.traffic).__name__
        return cache.fingerprint(
            world.dataset.fingerprint, world.suite_fingerprint, settings, parts
        )

    def _predictor_objects(self) -> list[dict[int, Any]]:
        return [each.objects for each in self.simulator.stateful_predictors]

    def _out(self, tensor: Tensor) -> Any:
        return tensor if self.tensors else tensor.numpy(force=not tensor.is_cpu)

    def _export(self, tensors: dict[str, Tensor]) -> Arrays:
        return {name: self._out(tensor) for name, tensor in tensors.items()}

    def _report(self, transition: Transition) -> tuple[Array, Array, Arrays]:
        reward, terms, outcome, at_fault, _, gap, time_to_collision, cost, breaches, clean = map(
            self._out, transition[:-1]
        )
        info = {
            "is_success": outcome == SUCCESS,
            "is_clean": clean,
            "collision": outcome == COLLISION,
            "at_fault": at_fault,
            "out_of_bounds": outcome == OUT_OF_BOUNDS,
            "timeout": outcome == TIMEOUT,
            "cost": cost,
            **dict(zip(COSTS, (breaches * self.one).T, strict=True)),
            "gap": gap,
            "time_to_collision": time_to_collision,
            **{
                f"reward_{name}": term
                for name, term in zip(self.simulator.reward_terms, terms.T, strict=True)
            },
        }
        return reward, outcome != RUNNING, info


def _shapes(state: SimState) -> Any:
    return map_tensors(lambda tensor: list(tensor.shape), state)


def row_of(arrays: Arrays, row: int) -> Arrays:
    """One environment's row of each array."""
    return {name: array[row] for name, array in arrays.items()}


def details_of(info: Arrays, row: int) -> dict[str, Any]:
    """One environment's info, as Python values. Floats are NumPy's subclass, as TorchRL needs."""
    values = {name: array.item(row) for name, array in info.items()}
    return {k: np.float64(v) if isinstance(v, float) else v for k, v in values.items()}
