"""Finding a scenario by its name or file, and loading its recordings."""

import os
from functools import singledispatch
from pathlib import Path

import numpy as np

from trajsim._util import cache
from trajsim._util.errors import InputError
from trajsim.config import registry
from trajsim.config.options import DEMO
from trajsim.config.registry import SCENARIO_FILE
from trajsim.config.settings import Settings
from trajsim.data.loading import cached_dataset, locate
from trajsim.data.provenance import Sources
from trajsim.datatypes.dataset import Dataset
from trajsim.interfaces.scenario import Scenario


@singledispatch
def load_dataset(scenario: Scenario, data: str | Path = DEMO) -> Dataset:
    """A scenario's demo traffic, or its recordings by name or path, through the cache."""
    settings = scenario.settings
    identity, code = (settings.name, settings.dt), cache.code_stamp(scenario.folder)
    if data == DEMO:
        rng = np.random.default_rng(0)
        return cached_dataset(
            DEMO, identity, code, lambda: scenario.generate(rng), settings.map.cell
        )
    folder = locate(data, settings.dataset)
    files = scenario.files(folder)
    if not files:
        raise InputError(
            f"{folder} holds no {settings.name} recordings; it must be laid out like the "
            f"dataset {settings.dataset!r} (see docs/data.md). Other tracks need "
            "`trajsim data import`"
        )
    stamp = (code, cache.files_stamp(files))
    return cached_dataset(
        str(data),
        (identity, folder),
        stamp,
        lambda: scenario.read(folder),
        settings.map.cell,
        Sources(files, folder, settings.dataset),
    )


def scenario_file(name: str | Path) -> Path | None:
    """The scenario file that a path to it or its folder names, or None. A built-in name wins."""
    path = Path(name).expanduser()
    if name in registry.SCENARIOS:
        return None
    if path.suffix.lower() == ".toml":
        return path
    return path / SCENARIO_FILE if (path / SCENARIO_FILE).is_file() else None


def load_scenario(scenario: str | Path | Scenario | type[Scenario]) -> Scenario:
    """The Scenario for a built-in name, a scenario file, `file.py:Name`, a class or an object."""
    if isinstance(scenario, Scenario):
        return scenario
    if not isinstance(scenario, str | Path):
        return registry.part("scenario", scenario, Scenario, {})  # type: ignore[type-abstract]
    if path := scenario_file(scenario):
        return registry.load(registry.OWN_SCENARIO)(path)
    if ":" not in str(scenario) and scenario not in registry.SCENARIOS:
        raise InputError(
            f"unknown scenario {str(scenario)!r}; choose from {', '.join(registry.SCENARIOS)}, "
            "or give a scenario file that `trajsim data import` wrote"
        )
    return registry.part("scenario", scenario, Scenario, registry.SCENARIOS)  # type: ignore[type-abstract]


def scenario_to_draw(settings: Settings, file: str | None = None) -> Scenario:
    """The scenario with which to draw a saved run: a built-in one, or else a generic site.

    The scenario's file or class may be gone, and a run must not choose which code is imported.
    A scenario `file` that is still there gives its photo.
    """
    if settings.name in registry.SCENARIOS:
        return load_scenario(settings.name)
    return registry.load(registry.OWN_SCENARIO)(Path(file or os.devnull), settings)
