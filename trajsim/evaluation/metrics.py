"""The names of the closed-loop metrics, and their titles. docs/metrics.md defines them."""

RATES = {
    "success_rate": "Success",
    "collision_rate": "Collision",
    "at_fault_rate": "  at fault",
    "out_of_bounds_rate": "Out of bounds",
    "timeout_rate": "Timeout",
    "error_rate": "Error",
    "loss_of_separation_rate": "Loss of separation",
    "near_mid_air_collision_rate": "Near mid-air collision",
}
MEANS = {  # column: (title, unit)
    "closest_approach": ("Closest approach", "m"),
    "least_time_to_collision": ("Least time to collision", "s"),
    "time_in_others_space": ("Time in others' space", "s"),
    "time_ratio": ("Time, successes", "× recorded"),
    "path_ratio": ("Path length, successes", "× recorded"),
    "path_deviation": ("Distance from recorded path", "m"),
    "acceleration": ("Acceleration", "m/s²"),
    "jerk": ("Jerk", "m/s³"),
    "time_without_separation": ("Time without separation", "s"),
    "time_off_pattern": ("Time off the pattern", "s"),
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


def title(name: str) -> str:
    return RATES[name] if name in RATES else "{} ({})".format(*MEANS[name])
