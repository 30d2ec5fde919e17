"""The command `trajsim export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from trajsim._util.errors import InputError, check_unused
from trajsim._util.files import new_file


def export(
    what: Annotated[
        str,
        Argument(
            help="For --onnx, joint or its checkpoint. For --npz, a benchmark or a scenario.",
            show_default=False,
        ),
    ],
    onnx: Annotated[Path | None, Option(help="Write the predictor to this file.")] = None,
    npz: Annotated[Path | None, Option(help="Write the windows to this file.")] = None,
    scenario: Annotated[str | None, Option(help="That the predictor is to serve.")] = None,
    data: Annotated[
        str | None, Option(help="The windows' recordings; or the predictor's, for its map.")
    ] = None,
    recording: Annotated[
        str | None, Option(help="One that shows the predictor's place, if there are several.")
    ] = None,
    split: Annotated[str | None, Option(help="Of the windows.  [default: test]")] = None,
    windows: Annotated[int | None, Option(help="Only so many, evenly spread.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file.")] = False,
) -> None:
    """Write a predictor as an ONNX model, or a benchmark's windows as NumPy arrays."""
    if (onnx is None) == (npz is None):
        raise InputError("say what to write: either --onnx FILE or --npz FILE")
    with new_file(onnx or npz, overwrite) as path:
        assert path
        if npz:
            check_unused({"scenario": scenario, "recording": recording}, "with --npz")
            print(_windows(what, split or "test", data, windows, path))
        else:
            check_unused({"split": split, "windows": windows}, "with --onnx")
            if scenario is None:
                raise InputError("--onnx needs the --scenario that the predictor is to serve")
            print(_predictor(what, scenario, data, recording, path))


def _windows(benchmark: str, split: str, data: str | None, most: int | None, path: Path) -> str:
    from trajsim.forecasting.exchange import write_windows
    from trajsim.forecasting.window_dataset import windows

    chosen = windows(benchmark, split, data=data)
    count = write_windows(chosen, path, most)
    return f"Wrote {count:,} {split} windows of up to {chosen.agents} agents to {path}"


def _predictor(
    name: str, scenario: str, data: str | None, recording: str | None, path: Path
) -> str:
    from trajsim._util.progress import progress_bar
    from trajsim.forecasting.deployment import deploy
    from trajsim.predictors.onnx_export import export_onnx

    with progress_bar("exporting", None):
        inputs, outputs = export_onnx(deploy(name, scenario, data, recording), path)
    return f"Wrote {path}\nInputs: {', '.join(inputs)}\nOutputs: {', '.join(outputs)}"
