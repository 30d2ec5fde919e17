"""Validation of settings, which are frozen dataclasses, by pydantic as they enter the program."""

from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from trajsim._util.errors import InputError


class Checked:
    """Base of settings dataclasses: unknown keys and non-finite numbers are refused."""

    __pydantic_config__ = ConfigDict(extra="forbid", allow_inf_nan=False)


def parse[T](kind: type[T], values: Any, source: object) -> T:
    """Validate plain values as a `kind`. Raises InputError naming `source` and the bad key."""
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        cause = "unknown setting" if "unexpected" in problem["type"] else problem["msg"]
        raise InputError(f"{source}: {where}: {cause}") from None
