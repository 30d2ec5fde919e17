"""Proximal policy optimisation, with its rollouts and updates on the simulator's device."""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor

from trajsim._compile.compiler import Compiler, should_compile
from trajsim._compile.descent import Descent
from trajsim._util.boxes import bounds_of
from trajsim._util.trees import map_tensors, take_rows
from trajsim._util.validation import Checked
from trajsim.datatypes.state import COLLISION, RUNNING, SUCCESS, Transition
from trajsim.simulator import Simulator

from . import ppo
from .curriculum import Curriculum
from .mirror import Mirror

CLIP, VALUE_WEIGHT, GRADIENT_NORM = 0.2, 0.5, 0.5
Share = Annotated[float, Field(gt=0, le=1)]


@dataclass(frozen=True)
class Recipe(Checked):
    """The hyperparameters of a PPO training. `recipes.toml` changes them by scenario and device."""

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


class Choice(NamedTuple):
    """What the policy saw and did in each of B steps."""

    seen: dict[str, Tensor]
    action: Tensor  # (B, A) before it is clipped
    log_density: Tensor  # (B,) of the action, up to a constant
    value: Tensor  # (B,)


class Learner:
    """Improves a policy in a Simulator's episodes, one rollout at a time."""

    def __init__(self, simulator: Simulator, policy: ActorCriticPolicy, recipe: Recipe) -> None:
        self.simulator, self.policy, self.recipe = simulator, policy, recipe
        self.mirror, device = Mirror(simulator), simulator.device
        self.bounds = bounds_of(simulator.settings.robot.action_space, device)
        self.curriculum = Curriculum(simulator.engine) if recipe.curriculum else None
        compiler = Compiler(should_compile(None, simulator.compiled, device), device)
        self.act = compiler.capture(self._act)
        self.descend = Descent(self._loss, policy.optimizer, GRADIENT_NORM, compiler)

    @torch.no_grad()
    def reset(self, seed: int) -> None:
        """Begin new episodes, and seed the policy's draws."""
        torch.manual_seed(seed)
        self.state, self.features = self.simulator.reset(seed)
        self.clock = 0

    def learn(self, learning_rate: float) -> dict[str, float]:
        """Collect a rollout and learn from it. Gives figures of it, by their names in the logs."""
        choices, steps, episode, running, last_value = self._collect()
        ended = running & (steps.outcome != RUNNING)
        advantage = self._advantages(steps, choices.value, last_value)
        table = map_tensors(lambda each: each.flatten(0, 1), (choices, advantage, running))
        batch = min(self.recipe.batch, running.numel())
        for _ in range(self.recipe.epochs):
            order = torch.randperm(running.numel(), device=running.device)
            for rows in order.unfold(0, batch, batch):
                loss = self.descend(learning_rate, *take_rows(table, rows))
        success, collision = steps.outcome == SUCCESS, steps.outcome == COLLISION
        if self.curriculum:
            score = (success.float() + steps.clean) / 2
            self.curriculum.update(episode.flatten(), ended.flatten(), score.flatten())
        totals = {"clean": steps.clean, "success": success, "collision": collision}
        episodes = ended.sum().clamp(min=1)
        figures = {f"rollout/{k}_rate": (v & ended).sum() / episodes for k, v in totals.items()}
        figures |= {"rollout/ep_rew_mean": steps.reward.sum() / episodes, "train/loss": loss}
        figures |= {"train/std": self.policy.log_std.detach().exp().mean()}
        return dict(zip(figures, torch.stack(list(figures.values())).tolist(), strict=True))

    @torch.no_grad()
    def _collect(self) -> tuple[Choice, Transition, Tensor, Tensor, Tensor]:
        """(T, B) choices, their results, episodes, and which were under way; the values after."""
        rows = []
        for _ in range(self.recipe.rollout):
            before, (choice, action) = self.state, self.act(self.features)
            self.clock += 1
            self.state, self.features, step = self.simulator.step_together(
                before, action, self.clock
            )
            rows.append((choice, step, before.scene.episode, before.running))
        stacked = map_tensors(lambda *each: torch.stack(each), *rows)
        return *stacked, self.act(self.features)[0].value

    def _act(self, features: dict[str, Tensor]) -> tuple[Choice, Tensor]:
        seen = self.mirror.features(features)
        mean, value = ppo.mean_and_value(self.policy, seen)
        action = mean + self.policy.log_std.exp() * torch.randn_like(mean)
        taken = self.mirror.actions(action).clamp(self.bounds.low, self.bounds.high)
        return Choice(seen, action, self._log_density(action, mean), value), taken

    def _advantages(self, steps: Transition, value: Tensor, last_value: Tensor) -> Tensor:
        """(T, B) generalised advantage estimates. Every end is terminal, a timeout too."""
        discount = self.recipe.gamma * (steps.outcome == RUNNING)
        advantage = steps.reward + discount * torch.cat([value[1:], last_value[None]]) - value
        for step in reversed(range(len(value) - 1)):
            advantage[step].addcmul_(
                discount[step], advantage[step + 1], value=self.recipe.gae_lambda
            )
        return advantage

    def _loss(self, then: Choice, advantage: Tensor, running: Tensor) -> Tensor:
        weight = running / running.sum().clamp(min=1)
        mean, value = ppo.mean_and_value(self.policy, then.seen)
        ratio = (self._log_density(then.action, mean) - then.log_density).clamp(max=20).exp()
        centred = advantage - (weight * advantage).sum()
        centred = centred / ((weight * centred.square()).sum().sqrt() + 1e-8)
        gain = torch.minimum(centred * ratio, centred * ratio.clamp(1 - CLIP, 1 + CLIP))
        each = VALUE_WEIGHT * (value - then.value - advantage).square() - gain
        return (weight * each).sum() - self.recipe.entropy * self.policy.log_std.sum()

    def _log_density(self, action: Tensor, mean: Tensor) -> Tensor:
        log_std = self.policy.log_std
        return -(((action - mean) / log_std.exp()).square() / 2 + log_std).sum(1)
