"""The command `trajsim play`."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from trajsim._util.errors import InputError, check_choice, check_unused
from trajsim._util.files import new_file
from trajsim.cli import options
from trajsim.config.options import Options
from trajsim.config.registry import SCENARIOS

if TYPE_CHECKING:
    from trajsim.viewer.player import Player
    from trajsim.viewer.playlists import Playlist

Export = Path | None
OF_A_BRANCH = ("data", "robot", "predictor", "traffic", "observation")
OF_A_SCENARIO = ["agent", "seed", *(name for name in options.SIMULATED if name not in OF_A_BRANCH)]
OF_A_ROBOT = [name for name in options.SIMULATED if name not in ("data", "split", "predictor")]


@options.shared(*options.SIMULATED, without=["device", "compile"])
def play(
    context: Context,
    what: Annotated[
        list[str], Argument(help="A scenario, a saved run, or two runs to show together.")
    ],
    agent: Annotated[
        str, Option(help="As for evaluate; keyboard; or none for the bare recording.")
    ] = "mppi",
    branch: Annotated[
        str | None, Option(help="An agent, or keyboard, to take over a saved run --at a moment.")
    ] = None,
    changes: options.Parameters = None,
    seed: options.Seed = 0,
    episode: Annotated[str | None, Option(help="An id or a number; by default the first.")] = None,
    failures: Annotated[bool, Option("--failures", help="Only episodes that fail.")] = False,
    at: Annotated[float | None, Option(min=0, help="Begin this many seconds in.")] = None,
    speed: Annotated[float, Option(min=1 / 16, max=16, help="Times the usual pace.")] = 1.0,
    show: Annotated[
        str | None, Option(help="Overlays, with commas; by default all but truth and regions.")
    ] = None,
    follow: Annotated[bool, Option("--follow", help="Keep the robot in the middle.")] = False,
    size: Annotated[str, Option(help="Of the window or the export, in pixels.")] = "1280x720",
    video: Annotated[Export, Option(help="Write an .mp4 or a .gif, and open no window.")] = None,
    seconds: Annotated[
        float | None, Option(min=0.1, help="Of the scene to put in the video.")
    ] = None,
    png: Annotated[Export, Option(help="Write a picture of the moment --at.")] = None,
    figure: Annotated[Export, Option(help="Plot the forecast --at: .png, .pdf or .svg.")] = None,
    **given: Any,
) -> None:
    """Watch a recording, an agent or a saved run. Press ? for the controls."""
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
    exports = [path for path in (png, figure, video) if path]
    if exports and "keyboard" in (agent, branch):
        raise InputError("the keyboard needs a window, so it cannot be exported")
    if png and png == figure:
        raise InputError("--png and --figure name the same file")
    is_live = len(what) == 1 and _is_scenario(what[0])
    for idle, names, when in (
        (not is_live, OF_A_SCENARIO, "on a saved run, which is shown as it was; name a scenario"),
        (not (is_live or branch), OF_A_BRANCH, "on a saved run without --branch"),
        (is_live, ["branch"], "on a scenario; name a saved run"),
        (agent == "none", (*OF_A_ROBOT, "seed", "failures"), "with --agent none"),
        (agent == "none" and exports, ["follow"], "with no robot to follow"),
        (agent == "keyboard", ["failures"], "with --agent keyboard"),
        (not video, ["seconds"], "without --video"),
        (exports and not video, ["speed"], "on a still picture"),
        (exports == [figure], ["size", "show", "follow"], "on --figure"),
    ):
        if idle:
            check_unused({name: _was_given(context, name) for name in names}, when)
    parameters = options.one_setting(changes)
    if (agent if is_live else branch) in (None, "none", "keyboard"):
        check_unused({"set": changes or None}, "with no planner")
    surface = window.surface(
        _pixels(size), None if exports else "add --video out.mp4, or --png out.png"
    )

    with ExitStack() as held:
        for path in exports:
            held.enter_context(new_file(path, overwrite=True))
        if is_live:
            source = _scenario(
                Options.among(given, scenario=what[0], device="cpu"), agent, parameters, seed
            )
        else:
            source = _runs(what, branch or "keyboard", parameters, given)
        held.callback(source.close)
        player = Player(
            source,
            surface,
            _first_episode(source, episode, failures),
            speed=speed,
            overlays=overlays,
            follow=follow,
            only_failures=failures,
        )
        start = round((at or 0) / player.clip.settings.dt, 6)
        if branch and (exports or at is not None):
            player.seek(start)
            player.branch()
        player.seek(player.clip.failure_step if failures and at is None else start)
        _save_stills(player, png, figure)
        player.seek(start)
        if video:
            export.save_video(player, video, seconds)
        if not exports:
            player.run()
    if exports:
        print(f"Wrote {', '.join(map(str, exports))} ({player.clip.title}; {player.clip.source})")


def _was_given(context: Context, option: str) -> bool:
    source = context.get_parameter_source(option)
    return source is not None and source.name != "DEFAULT"


def _is_scenario(name: str) -> bool:
    """Whether a name stands for a scenario, rather than a saved run."""
    from trajsim.data.scenarios import scenario_file

    is_class = ":" in name and name.rpartition(":")[2].isidentifier() and not Path(name).exists()
    return name in SCENARIOS or is_class or bool(scenario_file(name))


def _first_episode(source: "Playlist", episode: str | None, failures: bool) -> int:
    if not failures:
        return source.index(episode or "0")
    candidates = range(len(source.names)) if episode is None else [source.index(episode)]
    for index in candidates:
        if source.failed(index):
            return index
    raise InputError(
        "no episode here fails" if episode is None else f"episode {episode} does not fail"
    )


def _save_stills(player: "Player", png: Export, figure: Export) -> None:
    from trajsim.viewer.export import save_picture

    if png:
        save_picture(player, png)
    if figure:
        from trajsim.viewer.figure import save_figure

        save_figure(player.clip, player.time, figure)


def _pixels(size: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{3,4})x(\d{3,4})", size.lower())
    if not match or not (320 <= int(match[1]) <= 7680 and 240 <= int(match[2]) <= 4320):
        raise InputError(f"--size must be from 320x240 to 7680x4320, not {size!r}")
    return int(match[1]), int(match[2])


def _scenario(chosen: Options, agent: str, parameters: dict[str, Any], seed: int) -> "Playlist":
    import torch

    from trajsim._util.progress import progress_bar
    from trajsim.data.scenarios import load_dataset, load_scenario
    from trajsim.evaluation.evaluator import Evaluator
    from trajsim.evaluation.jobs import load_world
    from trajsim.evaluation.runs.grids import Cell
    from trajsim.forecasting.loading import load_predictor
    from trajsim.viewer.driving import ByHand, Driven, Keyboard
    from trajsim.viewer.playlists import Recordings

    with progress_bar(f"preparing {chosen.data}", None):
        if agent == "none":
            scenario = load_scenario(chosen.scenario)
            predictor = load_predictor(chosen.predictor, scenario.task(), torch.device("cpu"))
            dataset = load_dataset(scenario, chosen.data)
            return Recordings(scenario, dataset, chosen.split or "test", predictor)
        world = load_world(chosen, [Cell(agent, chosen.predictor, chosen.traffic, seed)])
    if agent == "keyboard":
        return ByHand(Evaluator(world, chosen, Keyboard(), seed))
    return Driven(Evaluator(world, chosen, agent, seed, parameters=parameters))


def _runs(
    folders: list[str], agent: str, parameters: dict[str, Any], given: dict[str, Any]
) -> "Playlist":
    from trajsim.evaluation.runs.run import Run
    from trajsim.viewer.branching import BranchingRuns

    if len(folders) > 2:
        raise InputError("at most two runs can be shown together")
    for folder in folders:
        if not Path(folder).is_dir():
            raise InputError(
                f"{folder} is neither a saved run, a scenario file nor {' or '.join(SCENARIOS)}"
            )
    return BranchingRuns([Run.load(folder) for folder in folders], agent, parameters, given)
