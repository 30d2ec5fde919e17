"""What every environment shares: B episodes on the loop, with arrays or tensors at the edge."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from trajsim.data.recording import Array
from trajsim.engine import noise
from trajsim.engine.accelerate import should_compile
from trajsim.engine.loop import Moment
from trajsim.engine.observation import Observation
from trajsim.engine.state import COLLISION, OUT_OF_BOUNDS, RUNNING, SUCCESS, TIMEOUT, Transition
from trajsim.envs.actions import Actions
from trajsim.envs.episode_ids import EpisodeIds
from trajsim.envs.features import Features
from trajsim.envs.options import TERMS, Options
from trajsim.errors import InputError, check_count
from trajsim.predictor import load_predictor, name_of
from trajsim.progress import progress_bar
from trajsim.tensors import pick_device

if TYPE_CHECKING:
    from trajsim.viewer.live import LiveView

Arrays = dict[str, Array]
Method = TypeVar("Method", bound=Callable[..., Any])
COMPILING_PAYS_FROM = 1024  # environments; so many are there to be run for long
# Fewer are compiled once they have spent about as long in eager steps as compiling takes. A step of
# this many environments takes twice as long as a step of one.
EAGER_STEPS, DOUBLES_AT = 25_000, 64
ENDED = "the episode has ended; call reset() before the next step"


def _without_gradients(method: Method) -> Method:
    """Inference mode is the faster, but its tensors could not be used to train a user's network."""

    @wraps(method)
    def call(self: "EnvCore", *arguments: Any) -> Any:
        with torch.no_grad() if self.tensors else torch.inference_mode():
            return method(self, *arguments)

    return cast(Method, call)


class _Both:
    """The Gymnasium observation and, for users' own reward terms, the one that it comes from."""

    def __init__(self, features: Features, with_source: bool) -> None:
        self.features, self.with_source = features, with_source

    def __call__(self, observation: Observation) -> tuple[dict[str, Tensor], Observation | None]:
        return self.features(observation), observation if self.with_source else None


class EnvCore:
    def __init__(self, count: int, options: Options, tensors: bool = False) -> None:
        check_count("num_envs", count)
        self.count, self.tensors, self.render_mode = count, tensors, options.render_mode
        self.device = device = pick_device(options.device or ("cpu" if count == 1 else None))
        with progress_bar(f"preparing {options.data}", None):
            self.world = world = options.world()
        self.predictor = predictor = load_predictor(options.predictor, world.task, device)
        self.ids = np.array(world.suite.ids, dtype=object)
        self.predictor_name = name_of(options.predictor, predictor)
        world.check_unseen(predictor, f"the predictor {self.predictor_name}")
        self.looks_ahead = predictor is not None and predictor.looks_ahead
        self.features = features = Features(world.settings, predictor is not None, device)
        self.actions = Actions(world.settings, options.action == "discrete", device)
        self.own_terms = own_terms = options.own_terms()

        view = _Both(features, bool(own_terms))
        pays = count >= COMPILING_PAYS_FROM
        self.compiled = should_compile(options.compile, pays, device)
        self.loop = world.loop(
            predictor,
            view,
            device,
            compile=self.compiled,
            history=bool(self.render_mode),
            single=count == 1,
        )
        later = should_compile(options.compile, self.render_mode != "human", device)
        self.eager_steps = EAGER_STEPS * DOUBLES_AT // (DOUBLES_AT + count) if later else -1
        self.unmarked = torch.zeros(count, dtype=torch.bool, device=device)
        self.moment: Moment | None = None
        self.viewer: LiveView | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "viewer": None}  # a window cannot be copied; it opens again

    @_without_gradients
    def reset(
        self, seeds: Sequence[int | None], episodes: Sequence[str | int | None]
    ) -> tuple[Arrays, Arrays]:
        """An environment with no seed goes on with its own sequence; with no episode, it draws."""
        if self.compiled and self.moment and all(each is None for each in (*seeds, *episodes)):
            idle = torch.zeros_like(self.moment.state.robot.position)
            self.moment, _, (features, _) = self.loop.step(self.moment, idle, ~self.unmarked)
            return self._export(features), self.reset_info() | self.describe()
        if self.moment is None:
            seed = torch.tensor(
                np.random.default_rng().integers(2**32, size=self.count), device=self.device
            )
            draws = torch.zeros_like(seed)
        else:
            seed, draws = self.now.state.seed.clone(), self.now.state.draws.clone()
        if rows := [row for row, each in enumerate(seeds) if each is not None]:
            seed[rows] = seed.new_tensor([noise.key_of(seeds[row]) for row in rows])
            draws[rows] = 0
        episode = self.loop.engine.draw(seed, draws)
        for row, chosen in enumerate(episodes):
            if chosen is not None:
                episode[row] = self.world.suite.index(chosen)
        self.moment, (features, _) = self.loop.reset(episode, seed, draws + 1)
        return self._export(features), self.reset_info() | self.describe()

    def describe(self, episode: Tensor | None = None) -> dict[str, Any]:
        """The part of `info` that names these episodes (B,), by default the ones under way."""
        episode = self.now.state.episode if episode is None else episode
        stays = self.tensors and not episode.is_cpu
        return {
            "episode_id": EpisodeIds(self.ids, episode)
            if stays
            else self.ids[episode.numpy(force=True)],
            "data": np.array([self.world.dataset.name], dtype=object).repeat(self.count),
            "looks_ahead": np.full(self.count, self.looks_ahead),
        }

    def reset_info(self) -> Arrays:
        """What `step` adds to `info`, as it is before an episode's first: nothing has happened."""
        zero = torch.zeros(self.count, device=self.device)
        terms, code = zero.new_zeros(self.count, len(TERMS)), zero.long()
        like = Transition(zero, terms, code, self.unmarked, code, zero, zero, zero)
        own = {name: zero.clone() for name in self.own_terms}
        return self._report(self.loop.engine.idle(like), self._export(own))[2]

    @_without_gradients
    def step(
        self, actions: Any, restart: Array | None = None
    ) -> tuple[Arrays, Array, Array, Arrays]:
        """Observations, rewards, which episodes ended, and what the step adds to `info`.

        Environments in `restart` begin anew instead. Every end is terminal, a timeout too: the
        time left is observed and missing it is penalised, so no value lies beyond it.
        """
        controls = self.actions.to_controls(actions, self.count)
        if not self.compiled and self.eager_steps == 0:
            self.loop.compile(single=self.count == 1)
            self.compiled = True
        self.eager_steps -= 1
        # Compiled code always takes the marks, so that one version of it serves `reset` too.
        marked = self.unmarked if self.compiled else None
        marked = marked if restart is None else torch.as_tensor(restart, device=self.device)
        self.moment, transition, (features, observation) = self.loop.step(
            self.now, controls, marked
        )
        own = {}
        for name, term in self.own_terms.items():
            assert observation
            value = torch.as_tensor(term(observation, transition)).to(transition.reward)
            if value.shape != (self.count,):
                raise InputError(f"reward term {name!r} must give one value for each environment")
            own[name] = value if marked is None else value.masked_fill(marked, 0)
        return self._export(features), *self._report(transition, self._export(own))

    @_without_gradients
    def restart(self, marked: Array) -> Arrays:
        self.moment, (features, _) = self.loop.restart(
            self.now, torch.as_tensor(marked, device=self.device)
        )
        return self._export(features)

    @_without_gradients
    def render(self, row: int) -> Array | None:
        if self.viewer is None:
            from trajsim.viewer.live import LiveView

            self.viewer = LiveView(self.world, self.render_mode == "human", self.looks_ahead)
        return self.viewer.show(self.loop.engine, self.now, row)

    def close(self) -> None:
        if self.viewer is not None:
            self.viewer.close()
            self.viewer = None

    @property
    def now(self) -> Moment:
        if self.moment is None:
            raise InputError("call reset() first")
        return self.moment

    def nobody(self) -> Array:
        """A flag for each environment, all false."""
        return self._out(self.unmarked.clone())

    def steps_taken(self) -> Array:
        return self._out(self.now.state.step)

    def _out(self, tensor: Tensor) -> Any:
        return tensor if self.tensors else tensor.numpy(force=not tensor.is_cpu)

    def _export(self, tensors: dict[str, Tensor]) -> Arrays:
        return {name: self._out(tensor) for name, tensor in tensors.items()}

    def _report(self, transition: Transition, own: Arrays) -> tuple[Array, Array, Arrays]:
        reward, terms, outcome, at_fault, _, gap, time_to_collision, cost = map(
            self._out, transition
        )
        info = {
            "is_success": outcome == SUCCESS,
            "collision": outcome == COLLISION,
            "at_fault": at_fault,
            "out_of_bounds": outcome == OUT_OF_BOUNDS,
            "timeout": outcome == TIMEOUT,
            "cost": cost,
            "gap": gap,
            "time_to_collision": time_to_collision,
            **{
                f"reward_{name}": term
                for name, term in (*zip(TERMS, terms.T, strict=True), *own.items())
            },
        }
        return sum(own.values(), reward), outcome != RUNNING, info


def row_of(arrays: Arrays, row: int) -> Arrays:
    return {name: array[row] for name, array in arrays.items()}


def details_of(info: Arrays, row: int) -> dict[str, Any]:
    """One environment's info, as Python values. Floats are NumPy's subclass, as TorchRL needs."""
    values = {name: array.item(row) for name, array in info.items()}
    return {k: np.float64(v) if isinstance(v, float) else v for k, v in values.items()}
