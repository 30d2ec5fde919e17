"""Trained PPO policies: their network, their checkpoint, and the agent that runs one."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import torch
from gymnasium import spaces
from pydantic import Field
from stable_baselines3.common.policies import ActorCriticPolicy, MultiInputActorCriticPolicy

from trajsim._util.errors import InputError
from trajsim._util.tensor_files import load_weights, read_tensors, write_tensors
from trajsim._util.validation import Checked, parse
from trajsim.config import registry
from trajsim.config.registry import RISK_BLOCKS
from trajsim.config.settings import Settings
from trajsim.evaluation.agents.policies import Model
from trajsim.interfaces.agent import Setup
from trajsim.sensors.features import Features

from .extractor import SCORER, NeighbourAttention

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
        """What a policy sees through these features. `risk` is the same for any forecast."""
        predictor = (
            None if "risk" in features.keys and "forecast" not in features.keys else predictor
        )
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


class RiskPolicy(MultiInputActorCriticPolicy):
    """An actor that starts as the choice among the manoeuvres of `risk`, and learns to amend it."""

    def _build_mlp_extractor(self) -> None:
        super()._build_mlp_extractor()
        actor, actions = self.mlp_extractor, spaces.flatdim(self.action_space)
        actor.policy_net = _WithLastInputs(actor.policy_net, actions)  # type: ignore[assignment]
        actor.latent_dim_pi += actions

    def _build(self, lr_schedule: Any) -> None:
        super()._build(lr_schedule)
        actions, weight = spaces.flatdim(self.action_space), self.get_parameter("action_net.weight")
        with torch.no_grad():
            weight[:, -actions:] = torch.eye(actions)
            self.log_std.sub_(0.4)  # it has less to find by chance
            self.get_parameter("features_extractor.chooser.context.weight")[SCORER:] *= 0.05


class _WithLastInputs(torch.nn.Module):
    def __init__(self, network: torch.nn.Module, count: int) -> None:
        super().__init__()
        self.network, self.count = network, count

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.network(inputs), inputs[:, -self.count :]], 1)


def policy_class(features: Features) -> type[MultiInputActorCriticPolicy]:
    """The kind of policy that reads these features."""
    return RiskPolicy if "risk" in features.keys else MultiInputActorCriticPolicy


def mean_and_value(
    policy: ActorCriticPolicy, seen: dict[str, torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean action (B, A) and the value (B,). A distribution would wait for a GPU."""
    actor, critic = policy.mlp_extractor(policy.extract_features(seen))
    return policy.action_net(actor), policy.value_net(critic)[:, 0]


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
                f"{path}: Stable-Baselines3's own files hold pickles, which can run any code, so "
                "trajsim does not load them. If you trust this one, do it in Python:\n"
                f"  model = stable_baselines3.PPO.load({str(path)!r})\n"
                "  trajsim.evaluate(SCENARIO, agent=model)"
            )
        self.path = path / FILE_NAME if path and path.is_dir() else path

    def read(self, settings: Settings) -> tuple[dict[str, torch.Tensor], PolicyHeader, Path]:
        """The weights, the header and the path of the checkpoint that it runs in this scenario."""
        path = self.path or WEIGHTS / f"{settings.name}.safetensors"
        if not (self.path or path.is_file()):
            raise InputError(f"no policy is shipped for {settings.name}; run `trajsim train agent`")
        tensors, fields = read_tensors(path)
        return tensors, parse(PolicyHeader, fields, path), path

    def start(self, setup: Setup) -> None:
        tensors, header, path = self.read(setup.settings)
        self.trained_on = header.trained_on
        if setup.observation is None and header.seen.observation == tuple(sorted(RISK_BLOCKS)):
            setup = setup._replace(observation=RISK_BLOCKS)
        setup = setup if header.seen.predictor else setup._replace(predictor=None)
        features = Features.load(
            setup.observation, setup.settings, bool(setup.predictor), setup.device
        )
        for name, given in asdict(Seen.of(setup.settings, setup.predictor, features)).items():
            if (trained := getattr(header.seen, name)) != given:
                raise InputError(
                    f"the policy in {path} was trained with {name} {trained}, not {given}"
                )
        both = features.space(), setup.settings.robot.action_space
        with torch.random.fork_rng(devices=[]):
            self.model = policy_class(features)(
                *both, lambda _: 0.0, ortho_init=False, **network(header.width)
            )
        load_weights(self.model, tensors, path)
        self.model.to(setup.device)
        super().start(setup)
