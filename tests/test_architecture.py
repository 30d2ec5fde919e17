"""What import-linter cannot hold. `make check` runs that, on the layers in pyproject.toml."""

import ast
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import trajsim

ROOT = Path(__file__).parent.parent
SOURCES = [
    path
    for folder in ("trajsim", "agents", "predictors", "scenarios")
    for path in (ROOT / folder).rglob("*.py")
]
MODULES = [
    ".".join(("trajsim", *path.relative_to(ROOT).with_suffix("").parts))
    .replace("trajsim.trajsim", "trajsim")
    .removesuffix(".__init__")
    for path in SOURCES
    if path.stem != "__main__"
]
IMPORT_EVERYTHING = """
import importlib, logging, os, pkgutil, random, signal, sys, warnings
import matplotlib, numpy, pandas, pettingzoo, pygame, stable_baselines3, torch, gymnasium

def global_state():
    return {
        "environment": dict(os.environ), "path": list(sys.path),
        "random": (random.getstate(), numpy.random.get_state()[1].tolist()),
        "torch": (
            torch.get_rng_state().tolist(), torch.get_num_threads(), torch.is_grad_enabled(),
            torch.get_default_dtype(), torch.get_float32_matmul_precision(),
        ),
        "numpy": (numpy.geterr(), numpy.get_printoptions()),
        "matplotlib": dict(dict.items(matplotlib.rcParams)), "pygame": pygame.get_init(),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "signals": signal.getsignal(signal.SIGINT), "hook": sys.excepthook,
    }

before, made = global_state(), []
empty, torch.empty = torch.empty, lambda *a, **k: (made.append(a), empty(*a, **k))[1]
for module in MODULES:
    importlib.import_module(module)
after = global_state()
changed = [key for key in before if before[key] != after[key]]
assert not changed and not made, (changed, made)
"""


def test_importing_changes_no_global_state():
    done = subprocess.run(
        [sys.executable, "-c", f"MODULES = {MODULES}\n{IMPORT_EVERYTHING}"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def undocumented(module):
    """Its public classes, functions and methods with no docstring, of their own or inherited."""

    def public(body):
        kinds = (ast.ClassDef, ast.FunctionDef)
        return [node for node in body if isinstance(node, kinds) and node.name[0] != "_"]

    for node in public(ast.parse(Path(module.__file__).read_text(encoding="utf-8")).body):
        if not ast.get_docstring(node):
            yield node.name
        for method in public(node.body) if isinstance(node, ast.ClassDef) else ():
            bases = getattr(module, node.name).__mro__[1:]
            if not (ast.get_docstring(method) or any(method.name in vars(base) for base in bases)):
                yield f"{node.name}.{method.name}"


def test_every_public_definition_has_a_docstring():
    missing = [f"{name}:{each}" for name in MODULES for each in undocumented(import_module(name))]
    assert not missing, "\n".join(missing)


def test_torchs_private_loader_is_used_in_one_place():
    """tests/engine/test_library_cache.py loads a real library through it."""
    users = [path.name for path in SOURCES if "torch._C" in path.read_text(encoding="utf-8")]
    assert users == ["native.py"]


def test_every_public_name_resolves_and_is_listed():
    assert all(getattr(trajsim, name) is not None for name in trajsim.__all__)
    assert set(trajsim.__all__) <= set(dir(trajsim))


def test_the_examples_of_the_seams_are_short_and_use_public_names_only():
    names = "dynamics traffic_model observation_block metric tree_search corridor/scenario"
    for name in names.split():
        text = (ROOT / f"examples/{name}.py").read_text(encoding="utf-8")
        assert text.count("\n") < 50 and not re.search(r"\._(?!replace)", text), name
        assert set(re.findall(r"from (trajsim\S*)", text)) <= {"trajsim.engine.route"}, name


def test_importing_registers_the_ids_without_torch():
    code = (
        "import sys, gymnasium, trajsim, trajsim.cli.main;"
        "assert 'torch' not in sys.modules and 'pandas' not in sys.modules;"
        "print(*sorted(id for id in gymnasium.registry if id.startswith('trajsim/')))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert printed.split() == [
        f"trajsim/{name}-v0" for name in ("Airspace", "Campus", "Court", "Roundabout", "Scenario")
    ]


def test_shipped_weights_stay_small():
    assert sum(path.stat().st_size for path in ROOT.glob("[ap]*/weights/*.safetensors")) < 30e6
    assert all(path.stat().st_size < 2e6 for path in ROOT.glob("agents/weights/*.safetensors"))
