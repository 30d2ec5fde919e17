"""Which of the shipped weights serve a task."""

from pathlib import Path

from trajsim.interfaces.predictor import Task

WEIGHTS = Path(__file__).parent / "weights"
ANYWHERE = "pedestrians"  # the task of the weights that know no map
# Benchmarks with a loop's splits and whole range of scenes, whose weights can stand in for its own.
SERVES_LOOP = {"airspace": "trajair", "roundabout": "sdd-roundabout"}
_LOOP_OF = {"nba-plays": "court"} | {benchmark: loop for loop, benchmark in SERVES_LOOP.items()}


def find_weights(model: str, task: Task) -> Path | None:
    """The task's own, or else the nearest; those may yet turn out not to fit."""
    names = (task.name, SERVES_LOOP.get(task.name), ANYWHERE)
    paths = (WEIGHTS / f"{model}.{name}.safetensors" for name in names if name)
    return next(filter(Path.is_file, paths), None)


def site_of(task: Task) -> str:
    """A benchmark and the scenario made from its recordings are at one site."""
    return _LOOP_OF.get(task.name, task.name)
