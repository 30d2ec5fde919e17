"""Behaviour cloning: a policy's start from demonstrations, before PPO."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from scipy.signal import lfilter
from stable_baselines3.common.policies import ActorCriticPolicy
from torch.nn import functional

from trajsim._util.errors import InputError
from trajsim._util.trees import take_rows, to_device

from .ppo import mean_and_value

BATCH, LEARNING_RATE = 256, 1e-3
VALUE_WEIGHT = 0.2


def clone(
    policy: ActorCriticPolicy,
    episodes: Iterable[dict[str, Any]],
    epochs: int,
    gamma: float,
    show: Callable[[int], None],
) -> float:
    """Fit the policy's mean to the demonstrated actions, and its value to their returns.

    Returns:
        The mean absolute error of the actions in the last epoch.
    """
    space, rows = policy.observation_space, []
    assert isinstance(space, spaces.Dict)
    for episode in episodes:
        seen = episode["observations"]
        for name, box in space.items():
            if name not in seen or seen[name].shape[1:] != box.shape:
                raise InputError(
                    f"the demonstrations lack this training's observation {name!r}; export them "
                    f"with --observation {','.join(space)}"
                )
        if episode["actions"].shape[1:] != policy.action_space.shape:
            raise InputError("the demonstrations are of a robot with other actions")
        returns = lfilter([1], [1, -gamma], episode["rewards"][::-1])[::-1]
        rows.append([*(seen[name][:-1] for name in space), episode["actions"], returns])
    if not rows:
        raise InputError("the demonstrations hold no episode")
    *blocks, actions, returns = (
        torch.from_numpy(np.concatenate(column)).float() for column in zip(*rows, strict=True)
    )
    table = to_device((dict(zip(space, blocks, strict=True)), actions, returns), policy.device)
    optimiser = torch.optim.Adam(policy.parameters(), LEARNING_RATE)
    for epoch in range(epochs):
        errors = []
        for some in torch.randperm(len(actions), device=policy.device).split(BATCH):
            seen, wanted, worth = take_rows(table, some)
            action, value = mean_and_value(policy, seen)
            # The absolute error picks a side where the demonstrations take either.
            errors.append(error := functional.l1_loss(action, wanted))
            optimiser.zero_grad()
            (error + VALUE_WEIGHT * functional.mse_loss(value, worth)).backward()
            optimiser.step()
        show(epoch + 1)
    return float(torch.stack(errors).detach().mean())
