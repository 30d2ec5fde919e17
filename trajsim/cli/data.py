"""`trajsim data`"""

from typing import Annotated

from typer import Argument, Typer

from trajsim.cli import options
from trajsim.cli.output import Result, print_table, report
from trajsim.errors import check_choice

app = Typer(help="See which recordings are at hand.", no_args_is_help=True)

USES = {  # the scenario or benchmark that reads each dataset
    "trajair": "airspace",
    "sdd": "roundabout",
    "nba-plays": "court",
    "trajnet-sdd": "trajnet-sdd",
    "eth-ucy": "eth-ucy-eth",
}


@app.command("list")
def list_datasets(json: options.Json = False) -> None:
    """The known datasets, and whether each is there."""
    from trajsim.data.dataset import data_folder

    def show(result: Result) -> None:
        print(f"In {result['folder']} (set TRAJSIM_DATA for another)")
        rows = ((name, "yes" if there else "no") for name, there in result["datasets"].items())
        print_table(("Dataset", "Present"), rows)

    present = {name: (data_folder() / name).is_dir() for name in USES}
    report(lambda: {"folder": str(data_folder()), "datasets": present}, json, show)


@app.command()
def info(
    name: Annotated[str, Argument(help=f"{', '.join(USES)}.")], json: options.Json = False
) -> None:
    """A dataset's size by split, and what cleaning did to it."""
    from trajsim.data.benchmarks import load_benchmark
    from trajsim.data.recording import SPLITS

    def work() -> Result:
        check_choice("dataset", name, USES)
        dataset, splits = load_benchmark(USES[name]).load(name), {}
        for split in SPLITS:
            recordings = [each for each in dataset.recordings if each.split == split]
            splits[split] = {
                "recordings": len(recordings),
                "tracks": sum(len(each.starts) for each in recordings),
                "rows": sum(map(len, recordings)),
                "minutes": round(
                    sum(int(e.step.max() - e.step.min()) * e.dt for e in recordings) / 60, 1
                ),
            }
        return {
            "data": name,
            "fingerprint": dataset.fingerprint,
            "splits": splits,
            "cleaning": dataset.cleaning,
        }

    def show(result: Result) -> None:
        print(f"{name}, as {USES[name]} reads it; fingerprint {result['fingerprint']}")
        rows = (
            (split, *(f"{n:,}" for n in sizes.values()))
            for split, sizes in result["splits"].items()
        )
        print_table(("Split", "Recordings", "Tracks", "Rows", "Minutes"), rows)
        if result["cleaning"]:
            print_table(
                ("Cleaning", "Count"), ((what, f"{n:,}") for what, n in result["cleaning"].items())
            )

    report(work, json, show)
