"""The commands under `trajsim data`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from trajsim._util.errors import InputError, check_choice
from trajsim._util.files import new_file
from trajsim.cli import data_import, options
from trajsim.cli.output import Result, print_table, report
from trajsim.config.registry import SCENARIOS
from trajsim.data.catalogue import CATALOGUE, GITHUB
from trajsim.evaluation.formatting import number

app = Typer(help="Fetch, import and inspect recordings.", no_args_is_help=True)
app.command("import")(data_import.import_tracks)


@app.command("list")
def list_datasets(json: options.Json = False) -> None:
    """List the public datasets, and how much of each is here."""
    from trajsim.data.loading import data_folder

    def work() -> Result:
        details = {name: _on_disk(name, data_folder() / name) for name in CATALOGUE}
        present = {name: each["files"] > 0 for name, each in details.items()}
        return {"folder": str(data_folder()), "datasets": present, "details": details}

    def show(result: Result) -> None:
        print(f"In {result['folder']} (set TRAJSIM_DATA for another)")
        rows = (
            (
                name,
                "yes" if d["files"] else "no",
                f"{d['files']:,}",
                f"{d['bytes'] / 1e6:,.0f}",
                d["about"],
            )
            for name, d in result["details"].items()
        )
        print_table(("Dataset", "Present", "Files", "MB", "What"), rows)
        print("`trajsim data fetch NAME` gets one, and `trajsim data info NAME` describes it.")

    report(work, json, show)


@app.command()
def fetch(
    name: Annotated[str, Argument(help=f"{', '.join(CATALOGUE)}.")],
    mirror: Annotated[
        str, Option(help="An address or a folder that has the copies as OWNER/REPOSITORY.")
    ] = GITHUB,
    json: options.Json = False,
) -> None:
    """Download a public dataset into $TRAJSIM_DATA, from a copy pinned to one commit."""
    from trajsim._util.progress import progress_bar
    from trajsim.data import fetch as fetching
    from trajsim.data.loading import data_folder

    check_choice("dataset", name, CATALOGUE)
    entry, folder = CATALOGUE[name], data_folder() / name

    def work() -> Result:
        if _on_disk(name, folder)["files"]:
            print(f"{name} is there already, and was left as it is.")
        else:
            print(f"{name}: {entry.about}\nCredit: {entry.credit}\nLicence: {entry.licence}")
            with progress_bar(f"fetching {name}", len(entry.copies)) as show:

                def tell(done: int, line: str) -> None:
                    show(done, line if sys.stderr.isatty() or line.endswith("done.") else None)

                fetching.fetch(entry, folder, mirror, tell)
        return {"data": name, "folder": str(folder), **_on_disk(name, folder)}

    def show(result: Result) -> None:
        print(f"{result['files']:,} files in {folder}. {result['caveat']}".strip())

    report(work, json, show)


@app.command()
def info(
    name: Annotated[str, Argument(help=f"{', '.join(CATALOGUE)}; a scenario, or its file.")],
    data: options.BenchmarkData = None,
    picture: Annotated[
        Path | None, Option(help="Draw its tracks and speeds: .png, .pdf or .svg.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the picture.")] = False,
    json: options.Json = False,
) -> None:
    """Describe a dataset: its size by split, its speeds by class, and what cleaning did to it."""
    from trajsim.data.importing.imported import load_header
    from trajsim.data.scenarios import scenario_file
    from trajsim.data.statistics import describe
    from trajsim.forecasting.benchmarks import load_benchmark
    from trajsim.scenarios.own import OwnScenario

    own = None if name in CATALOGUE else scenario_file(name)
    if not (own or name in CATALOGUE or name in SCENARIOS):
        raise InputError(f"unknown dataset {name!r}; give {', '.join(CATALOGUE)} or a scenario")
    if picture:
        check_choice(f"kind of file for {picture.name}:", picture.suffix, (".png", ".pdf", ".svg"))

    def work() -> Result:
        benchmark = load_benchmark(CATALOGUE[name].used_by if name in CATALOGUE else name)
        source, classes = data or benchmark.dataset, benchmark.task.classes
        dataset = benchmark.load(source)
        result = {"read_as": benchmark.task.name, **describe(dataset, classes)}
        header = load_header(OwnScenario(own).tracks_file(source)) if own else None
        if picture:
            from trajsim.viewer.overview import save_overview

            save_overview(dataset, classes, picture, header.coordinates if header else None)
        if header:
            result["imported_from"] = header.files
        if name in CATALOGUE:
            result |= {"credit": CATALOGUE[name].credit, "licence": CATALOGUE[name].licence}
        return result

    with new_file(picture, overwrite) as picture:
        report(work, json, _show_info)
    if not json:
        print(f"Wrote {picture}" if picture else "For a picture, add --picture FILE.png")


def _on_disk(name: str, folder: Path) -> Result:
    entry, sizes = CATALOGUE[name], [p.stat().st_size for p in folder.rglob("*") if p.is_file()]
    terms = {key: getattr(entry, key) for key in ("about", "credit", "licence")}
    caveat = entry.caveat.format(folder=folder)
    return {"files": len(sizes), "bytes": sum(sizes), **terms, "caveat": caveat}


def _show_info(result: Result) -> None:
    files = result["data_files"]
    reader = "" if result["read_as"] == result["data"] else f", as {result['read_as']} reads it"
    print(f"{result['data']}{reader}; fingerprint {result['fingerprint']}")
    if "credit" in result:
        print(f"Credit: {result['credit']}. Licence: {result['licence']}.")
    if files["published"] is not None:
        which = "those" if files["published"] else "not those"
        print(f"Files: {files['count']:,}, {which} that the published figures use.")
    print_table(
        ("Split", "Recordings", "Tracks", "Rows", "Minutes", "Most at once"),
        ((split, *(f"{n:,}" for n in sizes.values())) for split, sizes in result["splits"].items()),
    )
    print_table(
        ("Class", "Tracks", "Median speed (m/s)", "99th percentile"),
        (
            (name, f"{each['tracks']:,}", number(each["median_speed"]), number(each["top_speed"]))
            for name, each in result["classes"].items()
        ),
    )
    if done := [(what, f"{count:,}") for what, count in result["cleaning"].items() if count]:
        print_table(("Cleaning", "Count"), done)
