"""`trajsim play`"""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from trajsim.cli import options
from trajsim.errors import InputError, check_choice
from trajsim.registry import SCENARIOS

if TYPE_CHECKING:
    from trajsim.viewer.sources import Source

Export = Path | None


def play(
    what: Annotated[
        list[str], Argument(help="A scenario, a saved run, or two runs to show together.")
    ],
    data: options.Data = "demo",
    agent: Annotated[
        str, Option(help="As for evaluate; keyboard; or none for the bare recording.")
    ] = "mppi",
    predictor: options.Predictor = "joint",
    traffic: options.Traffic = "replay",
    sensing: options.Sensing = None,
    neighbours: options.Neighbours = None,
    samples: options.Samples = None,
    forecast_every: options.ForecastEvery = None,
    split: options.Split = "test",
    suite: options.Suite = "hard",
    seed: options.Seed = 0,
    episode: Annotated[str | None, Option(help="An id or a number; by default the first.")] = None,
    failures: Annotated[bool, Option("--failures", help="Only episodes that fail.")] = False,
    at: Annotated[float | None, Option(min=0, help="Begin this many seconds in.")] = None,
    speed: Annotated[float, Option(min=1 / 16, max=16, help="Times the usual pace.")] = 1.0,
    show: Annotated[
        str | None, Option(help="Overlays, with commas; by default all but truth.")
    ] = None,
    follow: Annotated[bool, Option("--follow", help="Keep the robot in the middle.")] = False,
    size: Annotated[str, Option(help="Of the window or the export, in pixels.")] = "1280x720",
    video: Annotated[Export, Option(help="Write an .mp4 or a .gif, and open no window.")] = None,
    seconds: Annotated[
        float | None, Option(min=0.1, help="Of the scene to put in the video.")
    ] = None,
    png: Annotated[Export, Option(help="Write a picture of the moment --at.")] = None,
    figure: Annotated[Export, Option(help="Plot the forecast --at: .png, .pdf or .svg.")] = None,
) -> None:
    """Watch a recording, an agent or a saved run. Press ? for the controls."""
    from trajsim.scenario import scenario_file
    from trajsim.viewer import export, window
    from trajsim.viewer.player import Player
    from trajsim.viewer.scene import DEFAULT_OVERLAYS, OVERLAYS

    for path, kinds in (
        (video, export.FRAME_RATES),
        (png, [".png"]),
        (figure, [".png", ".pdf", ".svg"]),
    ):
        if path:
            check_choice(f"kind of file for {path.name}:", path.suffix.lower(), kinds)
    overlays = DEFAULT_OVERLAYS if show is None else set(filter(None, show.split(",")))
    for name in overlays:
        check_choice("overlay", name, OVERLAYS)
    exporting = bool(video or png or figure)
    if exporting and agent == "keyboard":
        raise InputError("--agent keyboard needs a window, so it cannot be exported")
    surface = window.surface(
        _pixels(size), None if exporting else "add --video out.mp4, or --png out.png"
    )

    if len(what) == 1 and (what[0] in SCENARIOS or scenario_file(what[0])):
        world: dict[str, Any] = {
            "suite": suite,
            "traffic": traffic,
            "sensing": options.parse_changes(sensing),
        }
        world |= {"neighbours": neighbours, "samples": samples, "forecast_every": forecast_every}
        source = _scenario(what[0], data, agent, predictor, split, seed, world)
    else:
        source = _runs(what)
        if (agent, predictor, traffic, sensing) != ("mppi", "joint", "replay", None):
            print("A saved run is shown as it was; name a scenario to run another agent.")
    index = source.index(episode or "0")
    if failures and episode is None:
        index = next((i for i in range(len(source.names)) if source.failed(i)), -1)
        if index < 0:
            raise InputError("no episode here fails")
    player = Player(
        source,
        surface,
        index,
        speed=speed,
        overlays=overlays,
        follow=follow,
        only_failures=failures,
    )
    shows_failure = at is None and failures and png and not video
    player.seek(
        player.clip.steps if shows_failure else round((at or 0) / player.clip.settings.dt, 6)
    )
    if png:
        export.save_picture(player, png)
    if figure:
        from trajsim.viewer.figure import save_figure

        save_figure(player.clip, player.time, figure)
    if video:
        export.save_video(player, video, seconds)
    if exporting:
        written = ", ".join(str(path) for path in (png, figure, video) if path)
        print(f"Wrote {written} ({player.clip.title}; {player.clip.source})")
    else:
        player.run()


def _pixels(size: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{3,4})x(\d{3,4})", size.lower())
    if not match or not (320 <= int(match[1]) <= 7680 and 240 <= int(match[2]) <= 4320):
        raise InputError(f"--size must be from 320x240 to 7680x4320, not {size!r}")
    return int(match[1]), int(match[2])


def _scenario(
    name: str, data: str, agent: str, predictor: str, split: str, seed: int, rest: dict[str, Any]
) -> "Source":
    import torch

    from trajsim.evaluation.bench import Bench
    from trajsim.predictor import load_predictor
    from trajsim.progress import progress_bar
    from trajsim.scenario import load_scenario
    from trajsim.viewer.driving import ByHand, Driven, Keyboard
    from trajsim.viewer.sources import Recordings
    from trajsim.world import World

    scenario, cpu = load_scenario(name), torch.device("cpu")
    with progress_bar(f"preparing {data}", None):
        if agent == "none":
            return Recordings(
                scenario,
                scenario.load(data),
                split,
                load_predictor(predictor, scenario.task(), cpu),
            )
        world = World.load(scenario, data, split, **rest)
    if agent == "keyboard":
        return ByHand(Bench(world, Keyboard(), predictor, seed, cpu))
    return Driven(Bench(world, agent, predictor, seed, cpu))


def _runs(folders: list[str]) -> "Source":
    from trajsim.evaluation.run import Run
    from trajsim.viewer.sources import Runs

    if len(folders) > 2:
        raise InputError("at most two runs can be shown together")
    for folder in folders:
        if not Path(folder).is_dir():
            raise InputError(
                f"{folder} is neither a saved run, a scenario file nor {' or '.join(SCENARIOS)}"
            )
    return Runs([Run.load(folder) for folder in folders])
