"""The names of the closed-loop metrics, and their titles. docs/metrics.md defines them."""

from collections.abc import Mapping
from typing import Any

from trajsim.evaluation.metrics import motion

RATES = {
    "clean_rate": "Clean",
    "success_rate": "Success",
    "collision_rate": "Collision",
    "at_fault_rate": "  at fault",
    "out_of_bounds_rate": "Out of bounds",
    "timeout_rate": "Timeout",
    "error_rate": "Error",
    "loss_of_separation_rate": "Loss of separation",
    "near_mid_air_collision_rate": "Near mid-air collision",
    "wrong_way_rate": "Wrong way",
    "harsh_rate": "Harsh",
    "fast_pass_rate": "Fast pass",
    "unstable_approach_rate": "Unstable approach",
    "pushy_rate": "Pushy",
    "excused_contact_rate": "Touched a newcomer, excused",
}
HEADLINES = ("clean_rate", "success_rate")  # shown even if they are 0
TAGS = ("site", "encounter", "density", "class_met", "class_struck")
MEANS = {  # column: (title, unit)
    **{m.name: (m.title, m.unit) for m in motion.EVERYWHERE if m is not motion.path_length},
    "acceleration": ("Acceleration", "m/s²"),
    "jerk": ("Jerk", "m/s³"),
    "passing_speed": ("Fastest pass", "m/s"),
    "push": ("Hardest push", "m/s"),
    "wrong_way_angle": ("Wrong-way angle", "°"),
    "climb": ("Climb on the approach", "m"),
    "time_without_separation": ("Time without separation", "s"),
    **{m.name: (m.title, m.unit) for m in motion.IN_THE_AIR},
    "deadline_misses": ("Missed deadlines", ""),
    "others_delay": ("Delay to others", "s"),
    "others_deviation": ("Others' deviation", "m"),
    "forecast_ade": ("Forecast ADE, likeliest", "m"),
    "forecast_fde": ("Forecast FDE, likeliest", "m"),
    "forecast_min_ade": ("Forecast ADE, scene best", "m"),
    "forecast_min_fde": ("Forecast FDE, scene best", "m"),
}
REALISM = {  # name: (title, unit)
    "speed": ("Speed", "m/s"),
    "acceleration": ("Acceleration", "m/s²"),
    "spacing": ("Gap to the nearest other", "m"),
    "contact": ("Time touching another", "share"),
    "off_map": ("Time off the map", "share"),
}
SOURCES = ("simulated", "recorded")


def titles(*summaries: Mapping[str, Any]) -> dict[str, str]:
    """By name, the title of each rate and mean, with the users' own metrics of these runs."""
    built_in = RATES | {name: title_of(*words) for name, words in MEANS.items()}
    return built_in | {k: v for each in summaries for k, v in each.get("own_metrics", {}).items()}


def title_of(words: str, unit: str) -> str:
    """A title with its unit, such as `Jerk (m/s³)`."""
    return f"{words} ({unit})" if unit else words
