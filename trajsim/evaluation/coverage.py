"""How often the truth lay in the regions that a planner was given."""

import torch

from trajsim.datatypes.forecast import miss
from trajsim.evaluation.rollout import Rollout


def of_rollout(rollout: Rollout) -> float:
    """The share of true positions in the regions that a planner was given, in replayed traffic."""
    engine, settings, inside = rollout.engine, rollout.engine.settings, []
    steps = torch.arange(1, settings.forecast.future + 1, device=engine.device)
    offsets = steps * settings.stride + settings.latency
    for step, (made, others) in rollout.forecasts.items():
        assert made.radius is not None
        sensed = (engine.frame(rollout.state.scene.episode, made.step) - settings.latency).clamp(
            min=0
        )
        truth, known = engine.timeline.follow(sensed, made.slot.clamp(min=0), offsets)
        counts = (made.slot >= 0) & (others.radius > 0) & (rollout.steps > step)[:, None]
        held = (miss(made.position - truth[:, None]) <= made.radius).any(1)
        inside.append(held[known & counts[..., None]])
    return float(torch.cat(inside).float().mean())
