"""The one error that is the user's to fix."""

from collections.abc import Collection


class InputError(ValueError):
    """A bad file, name or setting. The command line prints it as one line and exits with 2."""


class NotFinite(InputError):
    """A planner or a predictor gave NaN or infinity. In an evaluation it fails just one episode."""


class MissingExtra(InputError):
    """An optional library is not installed."""


def is_failure(error: Exception) -> bool:
    """Whether this fails one episode. A misuse, or a lack of memory, ends the run."""
    out_of_memory = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    return isinstance(error, NotFinite) or not (isinstance(error, InputError) or out_of_memory)


def check_choice(what: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"unknown {what} {value!r}; choose from {', '.join(choices)}")


def check_count(what: str, value: object, least: int = 1, most: int = 1_000_000) -> None:
    if not hasattr(value, "__index__") or not least <= value.__index__() <= most:
        raise InputError(f"{what} must be a whole number from {least} to {most:,}, not {value!r}")


def check_format(path: object, found: object, known: int) -> None:
    if found != known:
        raise InputError(f"{path} has format {found!r}; this trajsim reads {known}, so upgrade it")


def missing_extra(extra: str) -> MissingExtra:
    return MissingExtra(f"this needs {extra}; in trajsim's checkout, run: pip install '.[{extra}]'")
