"""How closely `retrace` keeps to the recorded paths, on the real `test` splits."""

import numpy as np
from scipy.spatial import KDTree

import trajsim
from trajsim.config.registry import SCENARIOS
from trajsim.data.paths import respace
from trajsim.data.scenarios import load_scenario

EPISODES = 200


def off_the_path(episode):
    """The most metres from any point of the recorded path. In the air, height counts in full."""
    path = respace(episode.recorded, episode.settings.contact.robot_radius / 20)
    return KDTree(path).query(episode.position)[0].max()


def off_the_moment(episode):
    """The most metres from where the recorded agent was at the same moment."""
    steps = min(len(episode.position), len(episode.recorded))
    return np.linalg.norm(episode.position[:steps] - episode.recorded[:steps], axis=1).max()


for name in SCENARIOS:
    settings = load_scenario(name).settings
    options = {"data": settings.dataset, "suite": "all", "episodes": EPISODES, "batch": EPISODES}
    metrics = [off_the_path, off_the_moment]
    run = trajsim.evaluate(name, agent="retrace", predictor=None, metrics=metrics, **options)
    near = (run.episodes.filter(like="off_the_") < settings.contact.robot_radius).mean()
    print(name, near.to_dict(), f"{run.summary['success_rate']:.1%} succeed", flush=True)
