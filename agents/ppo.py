"""Trained PPO policies: their network, their checkpoint, and the agent that runs one."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import torch
from pydantic import Field
from stable_baselines3.common.policies import MultiInputActorCriticPolicy

from trajsim._util.errors import InputError
from trajsim._util.tensor_files import load_weights, read_tensors, write_tensors
from trajsim._util.validation import Checked, parse
from trajsim.config import registry
from trajsim.config.settings import Settings
from trajsim.evaluation.agents.policies import Model
from trajsim.interfaces.agent import Setup
from trajsim.sensors.features import Features

from .extractor import NeighbourAttention

WEIGHTS = Path(__file__).parent / "weights"
FILE_NAME = "policy.safetensors"
Width = Annotated[int, Field(gt=0, le=1024)]


@dataclass(frozen=True)
class Seen(Checked):
    """What a policy's observations depend on. With no predictor, forecasts do not matter to it."""

    scenario: str
    neighbours: int
    predictor: str | None
    samples: int | None
    forecast_every: int | None
    robot: str | None = None  # which, unless it is the scenario's own
    observation: tuple[str, ...] | None = None  # the blocks' keys, unless they are the usual ones

    @classmethod
    def of(cls, settings: Settings, predictor: str | None, features: Features) -> Self:
        """What a policy sees through these features."""
        samples, every = (
            (settings.samples, settings.steps_between_forecasts) if predictor else (None, None)
        )
        robot = settings.other_robot
        keys = tuple(sorted(features.keys))
        usual = {name for name in registry.USUAL_BLOCKS if predictor or name != "forecast"}
        is_usual = set(keys) == usual and all(map(registry.is_built_in, features.blocks))
        return cls(
            settings.name,
            settings.neighbours,
            predictor,
            samples,
            every,
            robot,
            None if is_usual else keys,
        )


@dataclass(frozen=True)
class PolicyHeader(Checked):
    """A policy checkpoint's header: what it observes, its width, and its training record."""

    seen: Seen
    width: Width
    trained_on: dict[str, Any]


def network(width: int) -> dict[str, Any]:
    """The policy network's architecture, as Stable-Baselines3's `policy_kwargs`."""
    return {
        "features_extractor_class": NeighbourAttention,
        "features_extractor_kwargs": {"width": width},
        "net_arch": [2 * width, width],
        "activation_fn": torch.nn.ReLU,
        "log_std_init": -0.5,
    }


def save(policy: torch.nn.Module, header: PolicyHeader, path: Path) -> None:
    """Write a policy's weights and header as one safetensors file."""
    write_tensors(path, policy.state_dict(), asdict(header))


class Ppo(Model):
    """The shipped policy for the scenario, or the one in a checkpoint or a training folder."""

    def __init__(self, path: str | Path | None = None) -> None:
        path = Path(path) if path else None
        if path and path.suffix == ".zip":
            raise InputError(
                f"{path}: Stable-Baselines3's own files hold pickles, which trajsim does not load; "
                "load the model yourself and pass it to trajsim.evaluate"
            )
        self.path = path / FILE_NAME if path and path.is_dir() else path

    def start(self, setup: Setup) -> None:
        path = self.path or WEIGHTS / f"{setup.settings.name}.safetensors"
        if not (self.path or path.is_file()):
            raise InputError(
                f"no policy is shipped for {setup.settings.name}; run `trajsim train agent`"
            )
        tensors, fields = read_tensors(path)
        header = parse(PolicyHeader, fields, path)
        self.trained_on = header.trained_on
        setup = setup if header.seen.predictor else setup._replace(predictor=None)
        features = Features.load(
            setup.observation, setup.settings, bool(setup.predictor), setup.device
        )
        for name, given in asdict(Seen.of(setup.settings, setup.predictor, features)).items():
            if (trained := getattr(header.seen, name)) != given:
                raise InputError(
                    f"the policy in {path} was trained with {name} {trained}, not {given}"
                )
        spaces = features.space(), setup.settings.robot.action_space
        with torch.random.fork_rng(devices=[]):
            self.model = MultiInputActorCriticPolicy(
                *spaces, lambda _: 0.0, ortho_init=False, **network(header.width)
            )
        load_weights(self.model, tensors, path)
        self.model.to(setup.device)
        super().start(setup)
