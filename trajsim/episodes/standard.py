"""The suite `standard`: the textbook encounters, scaled to the robot's speed and size."""

from trajsim.config.settings import Settings
from trajsim.datatypes.script import Actor, Script, Sweep
from trajsim.episodes.scripts import read_scripts
from trajsim.episodes.staging import PACE, usual_kind
from trajsim.interfaces.scenario import Scenario

NAME = "standard"
FILE = "standard.toml"  # beside a scenario's class: further encounters, for its own robot
ALTITUDE = 320.0  # metres above the least


def standard_scripts(scenario: Scenario, settings: Settings) -> list[Script]:
    """Head-on, crossing, overtaking and cut-in; on the ground a blind corner; and the scenario's.

    In each, a robot that keeps its course and pace meets the other about halfway.
    """
    speed, kind = PACE * settings.robot.max_speed, usual_kind(settings)
    half = speed * max(settings.planning.horizon, 3.0)  # metres to the meeting
    width = settings.robot_reach + settings.classes[kind]
    flying, rules = settings.robot.dimensions == 3, settings.map
    height = [(rules.floor_outside or rules.floor or 0) + ALTITUDE] if flying else []

    def at(x: float | Sweep, y: float | Sweep) -> list[float | Sweep]:
        return [x, y, *height]

    def about(value: float, spread: float) -> Sweep:
        return Sweep(round(value - spread, 2), round(value + spread, 2))

    def script(name: str, other: Actor, walls: list[list[list[float]]] | None = None) -> Script:
        return Script(name, at(-half, 0), at(half, 0), [other], speed=speed, walls=walls or [])

    aside, pace = about(0, width / 2), about(speed, 0.15 * speed)
    crossing = Actor(kind, [at(aside, -half), at(0, 3 * half)], pace)
    lane, turn = 1.6 * width, about(-0.3 * half, 0.06 * half)
    cut_in = [at(-0.45 * half, lane), at(turn, lane), at(0, 0), at(4 * half, 0)]
    scripts = [
        script("head-on", Actor(kind, [at(half, aside), at(-3 * half, 0)], pace)),
        script("crossing", crossing),
        script(
            "overtaking",
            Actor(kind, [at(-0.4 * half, aside), at(4 * half, 0)], about(0.4 * speed, 0.1 * speed)),
        ),
        script("cut-in", Actor(kind, cut_in, about(0.6 * speed, 0.08 * speed))),
    ]
    if not flying:
        near, far = -2 * width, -half
        corner = [[near, near], [far, near], [far, far], [near, far]]
        scripts.append(script("blind-corner", crossing, [corner]))
    own = scenario.folder / FILE
    return scripts + (read_scripts(own) if own.is_file() and not settings.other_robot else [])
