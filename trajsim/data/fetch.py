"""Fetching a public dataset with git: only the wanted folders, at the pinned commit."""

import functools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from trajsim._util.errors import InputError
from trajsim._util.files import check_vacant, replacing
from trajsim.data.catalogue import Copy, Entry

Tell = Callable[[int, str], None]  # how many copies are done, and git's latest line
_SETTINGS = (
    "core.autocrlf=false",  # the same bytes on every system
    "core.symlinks=false",  # a link could lead out of the folder
    "advice.detachedHead=false",
    "http.lowSpeedLimit=1",  # give up on a connection that has stalled
    "http.lowSpeedTime=120",
)


def fetch(entry: Entry, folder: Path, mirror: str, tell: Tell) -> None:
    """Download a dataset. Its folder appears whole or not at all.

    Args:
        entry: The dataset, from the catalogue.
        folder: The destination, which must be empty or absent.
        mirror: A URL or folder that has each copy at OWNER/REPOSITORY.
        tell: Called with the number of copies done and git's latest line of progress.
    """
    folder = check_vacant(folder)
    if not shutil.which("git"):
        raise InputError("fetching needs git, which is not installed")
    base = Path(mirror).resolve().as_uri() if Path(mirror).is_dir() else mirror.rstrip("/")
    with replacing(folder) as partial:
        for done, copy in enumerate(entry.copies):
            with tempfile.TemporaryDirectory(dir=partial.parent) as scratch:
                url, checkout = f"{base}/{copy.repository}", Path(scratch)
                _check_out(copy, url, checkout, functools.partial(tell, done))
                _move_files(copy, url, checkout, partial / copy.into)


def _check_out(copy: Copy, url: str, checkout: Path, tell: Callable[[str], None]) -> None:
    patterns = [f"/{folder}/{pattern}" for folder in copy.folders for pattern in copy.only]
    for command in (
        ["init", "--quiet"],
        ["remote", "add", "--", "origin", url],
        ["sparse-checkout", "set", "--no-cone", *patterns],
        ["fetch", "--progress", "--depth=1", "--filter=blob:none", "origin", copy.commit],
        ["checkout", "--progress", copy.commit],
    ):
        if failure := _git(command, checkout, tell):
            raise InputError(f"cannot fetch {url} at {copy.commit[:7]}: {failure}")


def _git(command: list[str], checkout: Path, tell: Callable[[str], None]) -> str | None:
    """Run a git command, and return its error message, or None if it succeeded."""
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    # Within a git hook these would point every command at the user's own repository.
    ours = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    environment = {name: value for name, value in os.environ.items() if name not in ours}
    with subprocess.Popen(
        ["git", *settings, *command],
        cwd=checkout,
        env=environment | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as git:
        errors = []
        for line in map(str.strip, git.stdout or ()):
            if line.startswith(("fatal:", "error:")):
                errors.append(line.partition(": ")[2])
            elif "%" in line:
                tell(line)
    # A checkout that cannot write a file says so, but need not fail.
    return errors[0] if errors else f"git {command[0]} failed" if git.returncode else None


def _move_files(copy: Copy, url: str, checkout: Path, into: Path) -> None:
    for folder in copy.folders:
        for pattern in copy.only:
            if not any((checkout / folder).glob(pattern)):
                raise InputError(f"{url} has no {folder}/{pattern} at {copy.commit[:7]}")
        shutil.copytree(checkout / folder, into, copy_function=os.replace, dirs_exist_ok=True)
