import ast
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PLUG_INS = ("agents", "predictors", "scenarios")


def plug_ins_imported(path):
    names = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return {
        each
        for each in PLUG_INS
        for name in names
        if f"{name}.".startswith((f"trajsim.{each}.", f"{each}."))
    }


def test_only_the_command_line_imports_plug_ins():
    files = [path for folder in ("trajsim", *PLUG_INS) for path in (ROOT / folder).rglob("*.py")]
    offenders = [
        path
        for path in files
        if "cli" not in path.relative_to(ROOT).parts and plug_ins_imported(path)
    ]
    assert not offenders
    assert plug_ins_imported(ROOT / "trajsim/cli/train.py") == {"agents", "predictors"}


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
        f"trajsim/{name}-v0" for name in ("Airspace", "Court", "Roundabout", "Scenario")
    ]


def test_shipped_weights_stay_small():
    assert sum(path.stat().st_size for path in ROOT.glob("[ap]*/weights/*.safetensors")) < 30e6
    assert all(path.stat().st_size < 2e6 for path in ROOT.glob("agents/weights/*.safetensors"))
