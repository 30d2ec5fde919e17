"""The errors that are the user's to fix, and which of them end a run."""

from bdb import BdbQuit
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager


class InputError(ValueError):
    """A bad file, name or setting. The command line prints it as one line and exits with 2."""


class NotFinite(InputError):
    """A planner or a predictor gave NaN or infinity. In an evaluation it fails just one episode."""


class MissingExtra(InputError):
    """An optional library is not installed."""


class UnexpectedExit(RuntimeError):
    """A planner, a predictor or other code of the user's called `sys.exit`."""


@contextmanager
def exit_as_error() -> Iterator[None]:
    """Turn `sys.exit` into an error, since its status could pass for success. Also a decorator."""
    try:
        yield
    except SystemExit as stop:
        raise UnexpectedExit(f"sys.exit({stop.code!r}) was called before the end") from stop


def is_failure(error: Exception) -> bool:
    """Whether this fails one episode, and the run goes on.

    A misuse ends the run, as do a lack of memory and quitting the debugger.
    """
    out_of_memory = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    ends_run = out_of_memory or isinstance(error, InputError | UnexpectedExit | BdbQuit)
    return isinstance(error, NotFinite) or not ends_run


def printable(text: str) -> str:
    """The text with surrogates (from undecodable file names) escaped, so UTF-8 can store it."""
    return text.encode(errors="backslashreplace").decode()


def check_choice(what: str, value: object, choices: Collection[str]) -> None:
    """Raise InputError, listing the choices, unless `value` is one of them."""
    if value not in choices:
        raise InputError(f"unknown {what} {value!r}; choose from {', '.join(choices)}")


def check_count(what: str, value: object, least: int = 1, most: int = 1_000_000) -> None:
    """Raise InputError unless `value` is an integer from `least` to `most` inclusive."""
    if not hasattr(value, "__index__") or not least <= value.__index__() <= most:
        raise InputError(f"{what} must be a whole number from {least} to {most:,}, not {value!r}")


def check_unused(given: Mapping[str, object], when: str) -> None:
    """Refuse options that would have no effect. Those that are None or False were not given."""
    names = [name for name, value in given.items() if value is not None and value is not False]
    if names:
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in names)
        raise InputError(f"{flags} would have no effect {when}")


def check_format(path: object, found: object, known: int) -> None:
    """Raise InputError unless a file's format version is the `known` one."""
    if found != known:
        raise InputError(f"{path} has format {found!r}; this trajsim reads {known}, so upgrade it")


def missing_extra(extra: str) -> MissingExtra:
    """The error to raise for a missing optional dependency, with the command to install it."""
    return MissingExtra(f"this needs {extra}; in trajsim's checkout, run: pip install '.[{extra}]'")
