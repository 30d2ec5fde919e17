"""Loading an agent from a name, a path, a class, a model or a function."""

from pathlib import Path

from trajsim._util.errors import InputError
from trajsim.config import registry
from trajsim.config.options import AgentLike
from trajsim.evaluation.agents.policies import Model, Policy
from trajsim.interfaces.agent import Agent
from trajsim.interfaces.numpy_planner import Planner


def load_agent(agent: AgentLike) -> Agent:
    """An Agent from the option `agent`. NumPy planners, models and functions get adapters."""
    found = agent
    if isinstance(agent, str | Path):
        found = registry.find("agent", str(agent), registry.AGENTS, registry.AGENT_LOADER)
    batched = issubclass(found if isinstance(found, type) else type(found), Agent)
    if hasattr(found, "act") and not batched:
        return Planner(found)
    found = found() if isinstance(found, type) else found
    if isinstance(found, Agent):
        return found
    if hasattr(found, "predict") and hasattr(found, "observation_space"):
        return Model(found)
    if not callable(found):
        raise InputError(
            f"agent {registry.label(agent)} is not a trajsim.Agent, a class with `act`, a model or "
            "a function"
        )
    return Policy(found)
