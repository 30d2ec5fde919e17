"""Which of the shipped weights serve a task."""

from pathlib import Path

from trajsim.interfaces.predictor import Task

WEIGHTS = Path(__file__).parent / "weights"
ANYWHERE = "ground"  # the task of the weights that serve any site
# Benchmarks with a loop's splits and whole range of scenes, whose weights can stand in for its own.
SERVES_LOOP = {"airspace": "trajair", "roundabout": "sdd-roundabout"}
_LOOP_OF = {"nba-plays": "court"} | {benchmark: loop for loop, benchmark in SERVES_LOOP.items()}


def find_weights(model: str, task: Task) -> Path | None:
    """The shipped weights of the task, or else the nearest, which may not fit; or None."""
    names = (task.name, ANYWHERE, SERVES_LOOP.get(task.name))
    paths = (WEIGHTS / f"{model}.{name}.safetensors" for name in names if name)
    return next(filter(Path.is_file, paths), None)


def site_of(task: Task) -> str:
    """The site of a task. A benchmark shares it with the scenario made from its recordings."""
    return _LOOP_OF.get(task.name, task.name)
