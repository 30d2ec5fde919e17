"""Fingerprints of the code and weights behind a run, so that two versions are never mixed."""

import inspect
import os
import shlex
import shutil
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

import trajsim
from trajsim._util import cache
from trajsim._util.trees import to_numpy
from trajsim.config.registry import AGENTS, BLOCKS, PREDICTORS, ROBOTS, TRAFFIC

PLAIN = (bool, int, float, str, tuple, type(None))


@lru_cache
def of_trajsim() -> str:
    """The fingerprint of trajsim's code and shipped weights.

    It covers the plug-in folders, which in a checkout stand beside the package.
    """
    names = ("agents", "predictors", "scenarios")
    folders = [Path(place, name) for place in trajsim.__path__ for name in names]
    weights = [file for folder in folders for file in sorted(folder.glob("weights/*.safetensors"))]
    code = cache.code_stamp(cache.CORE, *filter(Path.is_dir, folders))
    return cache.fingerprint(code, *(np.fromfile(file, np.uint8) for file in weights))


def of_name(name: str | Path) -> str | None:
    """The fingerprint of the user's file, module or checkpoint that a name stands for.

    Imports are not followed. A built-in name gives None.
    """
    if name in ("none", *AGENTS, *PREDICTORS, *TRAFFIC, *BLOCKS, *ROBOTS):
        return None
    if str(name).startswith("cmd:"):  # the program, and any files among its arguments
        program, *arguments = shlex.split(str(name)[4:], posix=os.name == "posix")
        named = map(Path, [shutil.which(program) or program, *arguments])
        return cache.fingerprint(*(each.read_bytes() for each in named if os.path.isfile(each)))  # noqa: PTH113
    source = str(name).rpartition(":")[0]
    module = None if source.endswith(".py") else sys.modules.get(source)
    path = Path(getattr(module, "__file__", None) or source or name)
    files = sorted(path.glob("p*.safetensors")) if path.is_dir() else [path]
    contents = [file.read_bytes() for file in files if file.is_file()]
    return cache.fingerprint(*contents) if contents else None


def of_object(given: Any) -> str:
    """The fingerprint of an object's source, weights, and plain constructor arguments."""
    kind = given if isinstance(given, type) or inspect.isroutine(given) else type(given)
    parts: list[Any] = []
    with suppress(OSError, TypeError):  # not all code has its source at hand
        parts.append(inspect.getsource(kind))
    with suppress(TypeError, ValueError):
        values = [getattr(given, name, None) for name in inspect.signature(kind).parameters]
        parts += [value for value in values if isinstance(value, PLAIN)]
    network = getattr(given, "policy", given)  # where Stable-Baselines3 keeps its weights
    if isinstance(network, torch.nn.Module):
        parts += [to_numpy(tensor.float()) for tensor in network.state_dict().values()]
    return cache.fingerprint(*parts)


def of(given: Any) -> str | None:
    """The fingerprint of a plug-in, given as a name, a path or an object; None for None."""
    if given is None or isinstance(given, dict):  # a dict of changes shows in the settings
        return None
    return of_name(given) if isinstance(given, str | Path) else of_object(given)
