"""Loading an agent from a name, a path, a class, a model, a function or a command."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from trajsim._util.errors import InputError, check_unused
from trajsim.config import registry
from trajsim.config.options import AgentLike
from trajsim.evaluation.agents import process
from trajsim.evaluation.agents.policies import FunctionPolicy, Model
from trajsim.interfaces.agent import Agent
from trajsim.interfaces.numpy_planner import Planner


def load_agent(
    agent: AgentLike, parameters: Mapping[str, Any] | None = None, timeout: float | None = None
) -> Agent:
    """An Agent from the option `agent`. Whatever is not one gets an adapter.

    Args:
        agent: As for `evaluate`.
        parameters: The arguments of its class, further ones of its function, or a program's.
        timeout: The seconds that a program may take to answer; others ignore it.
    """
    found, parameters = agent, dict(parameters or {})
    if command := process.command_of(agent):
        for name in parameters:
            if not re.fullmatch(r"[\w.-]+", name):
                raise InputError(f"{name!r} cannot be the name of a parameter")
        wait = timeout or process.TIMEOUT
        return Planner(process.Process, command=command, parameters=parameters, timeout=wait)
    if isinstance(agent, str | Path):
        found = registry.find("agent", str(agent), registry.AGENTS, registry.AGENT_LOADER)
    name, is_class = registry.label(agent), isinstance(found, type)
    if is_class:
        _check_parameters(name, found, parameters)
        if hasattr(found, "act") and not issubclass(found, Agent):
            return Planner(found, **parameters)
        found, parameters = found(**parameters), {}
    is_model = hasattr(found, "predict") and hasattr(found, "observation_space")
    if is_model or hasattr(found, "act"):
        check_unused({"set": parameters or None}, f"on {name}, which is made already; give a class")
        if isinstance(found, Agent):
            return found
        return Planner(found) if hasattr(found, "act") else Model(found)
    if not callable(found):
        raise InputError(
            f"agent {name} is not a trajsim.Agent, a class with `act`, a model or a function"
        )
    if parameters:
        _check_parameters(name, partial(found, None), parameters)
    return FunctionPolicy(partial(found, **parameters))


def _check_parameters(name: str, make: Callable[..., Any], parameters: Mapping[str, Any]) -> None:
    signature = inspect.signature(make)
    try:
        signature.bind(**parameters)
    except TypeError as error:
        takes = ", ".join(signature.parameters) or "none"
        raise InputError(f"{name} {error}; the parameters that it takes are {takes}") from None
