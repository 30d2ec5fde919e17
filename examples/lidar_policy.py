"""Plain Stable-Baselines3 learns to cross the court from the lidar, with no list of agents.

python examples/lidar_policy.py
"""

from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecMonitor

import trajsim

OPTIONS = {
    "observation": ["robot", "lidar"],
    "sensing": {"lidar": 32, "lidar_range": 5.0},
    "predictor": None,
}

if __name__ == "__main__":
    env = VecMonitor(trajsim.make_sb3("court", num_envs=256, compile=False, **OPTIONS))
    model = PPO("MultiInputPolicy", env, 1e-3, n_steps=32, batch_size=1024, n_epochs=3, seed=0)
    for _ in range(4):
        model.learn(500_000, reset_num_timesteps=False)
        run = trajsim.evaluate("court", agent=model, split="val", progress=False, **OPTIONS)
        print(
            f"{model.num_timesteps:,} steps: {run.summary['success_rate']:.0%} succeed", flush=True
        )
