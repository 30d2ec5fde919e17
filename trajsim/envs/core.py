"""What the single and the vector environment share: B episodes, with NumPy at the edge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from trajsim.data.recording import Array
from trajsim.engine import noise
from trajsim.engine.accelerate import should_compile
from trajsim.engine.loop import Moment
from trajsim.engine.state import COLLISION, OUT_OF_BOUNDS, SUCCESS, TIMEOUT, Transition
from trajsim.envs.features import Features
from trajsim.errors import InputError, check_choice, check_count
from trajsim.predictor import PredictorLike, load_predictor
from trajsim.scenario import DEMO, Scenario
from trajsim.settings import RewardWeights
from trajsim.tensors import pick_device
from trajsim.world import World

if TYPE_CHECKING:
    from trajsim.viewer.renderer import Renderer

RENDER_MODES = ["human", "rgb_array"]
TERMS = [f"reward_{field.name}" for field in fields(RewardWeights)]
Arrays = dict[str, Array]


@dataclass(frozen=True)
class Options:
    """The keyword arguments of `gym.make` and `gym.make_vec`."""

    scenario: str | Scenario
    data: str | Path = DEMO
    split: str = "train"
    suite: str | None = None  # `mix` on the training split, else `hard`
    predictor: PredictorLike = "joint"
    traffic: str = "replay"
    neighbours: int | None = None
    samples: int | None = None
    forecast_every: int | None = None
    reward: Mapping[str, float] | None = None
    device: str | torch.device | None = None
    compile: bool | None = None
    render_mode: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Options":
        for name in options:
            check_choice("option", name, [field.name for field in fields(cls)])
        return cls(**options)


class EnvCore:
    def __init__(self, count: int, options: Options) -> None:
        check_count("num_envs", count)
        if options.render_mode is not None:
            check_choice("render_mode", options.render_mode, RENDER_MODES)
        self.count, self.render_mode = count, options.render_mode
        self.device = device = pick_device(options.device or ("cpu" if count == 1 else None))
        self.world = world = World.load(
            *(options.scenario, options.data, options.split),
            options.suite or ("mix" if options.split == "train" else "hard"),
            traffic=options.traffic,
            neighbours=options.neighbours,
            samples=options.samples,
            forecast_every=options.forecast_every,
            reward=options.reward,
        )
        predictor = load_predictor(options.predictor, world.task, device)
        self.looks_ahead = predictor is not None and predictor.looks_ahead
        self.features = Features(world.settings, predictor is not None, device)
        # A large batch is there to be run for long; with a model on the CPU, that is the cost.
        pays = count >= 256 and (predictor is None or device.type != "cpu")
        compile = should_compile(options.compile, pays, device)
        self.loop = world.loop(predictor, self.features, device, compile=compile)
        self.moment: Moment | None = None
        self.renderer: Renderer | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "renderer": None}  # a window cannot be copied; it opens again

    @torch.inference_mode()
    def reset(self, seeds: Sequence[int] | None, episodes: Sequence[str | int] | None) -> tuple[Arrays, Arrays]:
        """With no seeds, each environment goes on with its own sequence of episodes."""
        if seeds is None:
            seed, draws = self._now().state.seed, self._now().state.draws
        else:
            seed = torch.tensor([noise.key_of(int(each)) for each in seeds], device=self.device)
            draws = torch.zeros_like(seed)
        if episodes is None:
            episode = self.loop.engine.draw(seed, draws)
        else:
            episode = torch.tensor([self.world.suite.index(e) for e in episodes], device=self.device)
        self.moment, features = self.loop.reset(episode, seed, draws + 1)
        info = {
            "episode_id": np.array([self.world.suite.ids[i] for i in episode.tolist()], dtype=object),
            "data": np.full(self.count, self.world.dataset.name, dtype=object),
            "looks_ahead": np.full(self.count, self.looks_ahead),
        }
        return _to_numpy(features), info

    @torch.inference_mode()
    def step(self, action: Any, restart: Array | None = None) -> tuple[Arrays, Array, Array, Array, Arrays]:
        """Gymnasium's five results, for all environments. Those in `restart` begin anew instead."""
        action = np.array(action, dtype=np.float32, order="C")
        shape = (self.count, self.world.settings.robot.dimensions)
        if action.shape != shape or not np.isfinite(action).all():
            raise InputError(f"an action is {shape[1]} finite numbers, for each of {shape[0]}; got {action}")
        marked = None if restart is None else self._to_tensor(restart)
        self.moment, transition, features = self.loop.step(self._now(), self._to_tensor(action), marked)
        return _to_numpy(features), *self._report(transition)

    @torch.inference_mode()
    def restart(self, marked: Array) -> Arrays:
        self.moment, features = self.loop.restart(self._now(), self._to_tensor(marked))
        return _to_numpy(features)

    @torch.inference_mode()
    def render(self, row: int) -> Array | None:
        if self.renderer is None:
            from trajsim.viewer.renderer import Renderer

            self.renderer = Renderer(self.world, window=self.render_mode == "human")
        return self.renderer.show(self.loop.engine, self._now(), row)

    def steps_taken(self) -> Array:
        return self._now().state.step.cpu().numpy()

    def close(self) -> None:
        if self.renderer is not None:
            self.renderer.close()
            self.renderer = None

    def _now(self) -> Moment:
        if self.moment is None:
            raise InputError("call reset() first")
        return self.moment

    def _to_tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _report(self, transition: Transition) -> tuple[Array, Array, Array, Arrays]:
        reward, terms, outcome, at_fault, _, gap, time_to_collision = (t.cpu().numpy() for t in transition)
        success, collision, outside = outcome == SUCCESS, outcome == COLLISION, outcome == OUT_OF_BOUNDS
        info = {
            "is_success": success,
            "collision": collision,
            "at_fault": at_fault,
            "out_of_bounds": outside,
            "gap": gap,
            "time_to_collision": time_to_collision,
            **dict(zip(TERMS, terms.T, strict=True)),
        }
        return reward, success | collision | outside, outcome == TIMEOUT, info


def _to_numpy(features: dict[str, Tensor]) -> Arrays:
    return {name: value.cpu().numpy() for name, value in features.items()}
