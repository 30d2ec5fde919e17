"""DAgger: a small network drives, and `mppi` says what it should have done."""

import numpy as np
import torch

import trajsim

BLOCKS = ["robot", "risk"]


def flat(observation):
    return torch.cat([torch.as_tensor(observation[name]) for name in BLOCKS], -1)


def main(data="demo", rounds=6, steps=60, envs=64):
    torch.manual_seed(0)
    env = trajsim.make_sb3("court", envs, data=data, observation=BLOCKS, seed=0, device="cpu")
    expert, observation = trajsim.Expert("mppi", env), env.reset()
    sizes = flat(observation).shape[1], 128, 2
    pupil = torch.nn.Sequential(
        torch.nn.Linear(*sizes[:2]), torch.nn.ReLU(), torch.nn.Linear(*sizes[1:])
    )
    optimiser, seen, labels = torch.optim.Adam(pupil.parameters(), 1e-3), [], []

    for round in range(rounds):
        for _ in range(steps):
            seen.append(flat(observation))
            labels.append(label := expert.label())
            observation, *_ = env.step(pupil(seen[-1]).detach().numpy() if round else label)
        inputs, wanted = torch.cat(seen), torch.from_numpy(np.concatenate(labels))
        for _ in range(5 * steps):
            some = torch.randint(len(inputs), (256,))
            optimiser.zero_grad()
            (pupil(inputs[some]) - wanted[some]).abs().mean().backward()
            optimiser.step()
    expert.close()
    return lambda observation: pupil(flat(observation)).detach()


if __name__ == "__main__":
    print(trajsim.evaluate("court", agent=main(), observation=BLOCKS))
