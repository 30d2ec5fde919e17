"""The `options` of an environment's `reset`."""

from collections.abc import Mapping
from typing import Any

from trajsim._util.errors import InputError, check_choice

# Those that other libraries pass along: PettingZoo's API test, and Minari's collector.
FOREIGN_RESET_OPTIONS = ("options", "minari_autoseed")


def chosen_episode(options: Mapping[str, Any] | None) -> Any:
    """The `episode` in the options of a `reset`, if any. Every other option is refused."""
    if options is None:
        return None
    if not isinstance(options, Mapping):
        raise InputError(f"reset's options are a dict, such as {{'episode': 3}}, not {options!r}")
    for name in options:
        if name not in FOREIGN_RESET_OPTIONS:
            check_choice("reset option", name, ["episode"])
    return options.get("episode")
