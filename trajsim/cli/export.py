"""The command `trajsim export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import trajsim
from trajsim._util.errors import InputError, check_unused
from trajsim._util.files import new_file
from trajsim._util.progress import progress_bar
from trajsim.cli import options
from trajsim.config.options import Options


@options.shared("robot", "predictor", "traffic", "observation", "neighbours")
def export(
    what: Annotated[
        str,
        Argument(
            help="For --onnx: joint, ppo or a checkpoint. For --npz: a benchmark or a scenario. "
            "For --minari: a saved run.",
            show_default=False,
        ),
    ],
    onnx: Annotated[Path | None, Option(help="Write the model to this file.")] = None,
    npz: Annotated[Path | None, Option(help="Write the windows to this file.")] = None,
    minari: Annotated[str | None, Option(help="Write the run as a dataset of this name.")] = None,
    scenario: Annotated[str | None, Option(help="That the model is to serve.")] = None,
    data: Annotated[
        str | None, Option(help="The windows' recordings; or the predictor's, for its map.")
    ] = None,
    recording: Annotated[
        str | None, Option(help="One that shows the predictor's place, if there are several.")
    ] = None,
    split: Annotated[str | None, Option(help="Of the windows.  [default: test]")] = None,
    windows: Annotated[int | None, Option(help="Only so many, evenly spread.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file.")] = False,
    **given: Any,
) -> None:
    """Write a model as ONNX, a benchmark's windows as NumPy arrays, or a run for Minari."""
    if sum(each is not None for each in (onnx, npz, minari)) != 1:
        raise InputError("say what to write: --onnx FILE, --npz FILE or --minari NAME")
    of_windows = {"split": split, "windows": windows}
    with new_file(onnx or npz, overwrite) as path:
        if path is None:
            check_unused(of_windows | {"recording": recording}, "with --minari")
            given |= {"data": data} if data else {}
            made = trajsim.export_minari(what, minari, scenario, **given)
            print(f"Wrote {made.total_episodes} episodes to {made.storage.data_path}")
            print(made.storage.metadata["terms"])
        elif npz:
            check_unused({"scenario": scenario, "recording": recording} | given, "with --npz")
            print(_windows(what, split or "test", data, windows, path))
        elif scenario is None:
            raise InputError("--onnx needs the --scenario that the model is to serve")
        elif _is_policy(what):
            unused = {name: given.get(name) for name in ("predictor", "traffic")}
            check_unused(
                of_windows | unused | {"data": data, "recording": recording}, "on a policy"
            )
            print(_policy(what, Options.among(given, scenario=scenario), path))
        else:
            check_unused(of_windows | given, "on a predictor")
            print(_predictor(what, scenario, data, recording, path))


def _is_policy(name: str) -> bool:
    from trajsim._util.tensor_files import read_tensors
    from trajsim.agents.ppo import FILE_NAME

    if name == "ppo" or name.endswith(".zip") or Path(name, FILE_NAME).is_file():
        return True
    return Path(name).is_file() and "seen" in read_tensors(Path(name))[1]


def _policy(name: str, chosen: Options, path: Path) -> str:
    from trajsim.agents.onnx_export import export_policy

    with progress_bar("exporting", None):
        return _described(path, *export_policy(None if name == "ppo" else Path(name), chosen, path))


def _described(path: Path, inputs: list[str], outputs: list[str]) -> str:
    return f"Wrote {path}\nInputs: {', '.join(inputs)}\nOutputs: {', '.join(outputs)}"


def _windows(benchmark: str, split: str, data: str | None, most: int | None, path: Path) -> str:
    from trajsim.forecasting.exchange import write_windows
    from trajsim.forecasting.window_dataset import windows

    chosen = windows(benchmark, split, data=data)
    count = write_windows(chosen, path, most)
    return f"Wrote {count:,} {split} windows of up to {chosen.agents} agents to {path}"


def _predictor(
    name: str, scenario: str, data: str | None, recording: str | None, path: Path
) -> str:
    from trajsim.forecasting.deployment import deploy
    from trajsim.predictors.onnx_export import export_onnx

    with progress_bar("exporting", None):
        return _described(path, *export_onnx(deploy(name, scenario, data, recording), path))
