"""A trained policy as an ONNX model."""

from pathlib import Path

import torch
from torch import Tensor, nn

from trajsim._util.onnx_files import write_onnx
from trajsim.config.options import Options
from trajsim.data.scenarios import load_scenario
from trajsim.episodes.world import settings_for
from trajsim.interfaces.agent import Setup

from .ppo import Ppo


class _Actor(nn.Module):
    """A policy's deterministic action, from the blocks of its observation."""

    def __init__(self, agent: Ppo) -> None:
        super().__init__()
        self.policy, space = agent.model, agent.model.action_space
        self.low, self.high = torch.tensor(space.low), torch.tensor(space.high)

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        latent = self.policy.mlp_extractor.forward_actor(self.policy.features_extractor(inputs))
        return {"action": self.policy.action_net(latent).clamp(self.low, self.high)}


def export_policy(
    checkpoint: Path | None, options: Options, path: Path
) -> tuple[list[str], list[str]]:
    """Write a checkpoint, or with None the shipped policy, for any number of robots.

    Returns:
        The names of its inputs, and of its outputs.
    """
    agent, settings = (
        Ppo(checkpoint),
        settings_for(load_scenario(options.scenario).settings, options),
    )
    predictor = agent.read(settings)[1].seen.predictor
    agent.start(Setup(settings, predictor, torch.device("cpu"), False, (), options.observation))
    boxes = agent.features.space().items()
    inputs = {name: torch.ones(3, *(box.shape or ())) for name, box in boxes}
    about = {"dt": settings.dt, "scenario": settings.name, "observation": list(inputs)}
    return write_onnx(_Actor(agent).eval(), inputs, {k: {0: "robots"} for k in inputs}, about, path)
