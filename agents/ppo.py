"""Trained PPO policies: their network, their checkpoint, and the agent that runs one."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import torch
from pydantic import Field
from stable_baselines3.common.policies import MultiInputActorCriticPolicy

from trajsim.agent import Model, Setup
from trajsim.checked import Checked, parse
from trajsim.envs.actions import Actions
from trajsim.envs.features import Features
from trajsim.errors import InputError
from trajsim.settings import Settings
from trajsim.tensor_files import load_weights, read_tensors, write_tensors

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

    @classmethod
    def of(cls, settings: Settings, predictor: str | None) -> Self:
        forecasts = (
            (settings.samples, settings.steps_between_forecasts) if predictor else (None, None)
        )
        return cls(settings.name, settings.neighbours, predictor, *forecasts)


@dataclass(frozen=True)
class Header(Checked):
    seen: Seen
    width: Width
    trained_on: dict[str, Any]


def network(width: int) -> dict[str, Any]:
    """Stable-Baselines3's `policy_kwargs`."""
    return {
        "features_extractor_class": NeighbourAttention,
        "features_extractor_kwargs": {"width": width},
        "net_arch": [2 * width, width],
        "activation_fn": torch.nn.ReLU,
        "log_std_init": -0.5,
    }


def save(policy: torch.nn.Module, header: Header, path: Path) -> None:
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
        header = parse(Header, fields, path)
        self.trained_on = header.trained_on
        setup = setup if header.seen.predictor else setup._replace(predictor=None)
        for name, given in asdict(Seen.of(setup.settings, setup.predictor)).items():
            if (trained := getattr(header.seen, name)) != given:
                raise InputError(
                    f"the policy in {path} was trained with {name} {trained}, not {given}"
                )
        features = Features(setup.settings, setup.predictor is not None, setup.device)
        spaces = features.observation_space(), Actions(setup.settings, discrete=False).space
        with torch.random.fork_rng(devices=[]):
            self.model = MultiInputActorCriticPolicy(
                *spaces, lambda _: 0.0, ortho_init=False, **network(header.width)
            )
        load_weights(self.model, tensors, path)
        self.model.to(setup.device)
        super().start(setup)
