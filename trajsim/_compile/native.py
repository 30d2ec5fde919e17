"""Compiling a batched function to a library for the CPU, once, for any batch size.

torch.compile would trace again in every process, and check its guards at every call. This exports
the function with all the tensors that it reads as inputs, and caches the library on disk.
"""

import inspect
import platform
import re
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from trajsim._compile import library_cache
from trajsim._compile.lifting import definitions_in, rebuilt
from trajsim._util import cache
from trajsim._util.progress import progress_bar
from trajsim._util.trees import builder, tensors_in

ALWAYS_READ = ("_util", "datatypes", "config", "interfaces", "dynamics", "sensors", "engine")
LIBRARIES = {"torch", "numpy", *sys.stdlib_module_names}
EXAMPLE_ROWS = 64  # what the kernels are tuned for, whichever batch comes first


class Native:
    """`function(owner, *arguments)` as a CPU library. Tensors with axes have the batch first.

    The owner, and any other object among the arguments, must stay as it is between calls. With
    `single`, the batch is always of one, and the library is made for just that.
    """

    def __init__(self, function: Callable[..., Any], owner: object, single: bool = False) -> None:
        self.function, self.owner, self.single = function, owner, single
        self.versions: dict[object, Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        tensors = [tensor.contiguous() for tensor in tensors_in(arguments, [])]
        # A library reads memory as the shapes that it was made for, without checking.
        shapes = len(tensors) if self.single else tuple([t.shape[1:] for t in tensors])
        if not self.single and len({t.shape[0] for t in tensors if t.ndim}) > 1:
            raise ValueError("every tensor with axes must have the batch first")
        if (version := self.versions.get(shapes)) is None:
            version = self.versions[shapes] = self._load(arguments)
        return version(tensors)

    def _load(self, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        held: list[Tensor] = []
        layouts: list[Any] = []
        values: list[Any] = []

        def note(leaf: Any, is_held: bool) -> Any:
            if isinstance(leaf, Tensor):
                held.extend([leaf.detach().contiguous()] * is_held)
                layouts.append((leaf.dtype, leaf.shape[not is_held :]))
            else:  # in a form that is the same in every process
                named = getattr(leaf, "__name__", leaf)
                values.append(sorted(leaf) if type(leaf) is set else named)
            return leaf

        rebuilt((self.owner, arguments), note)
        build = builder(self.function(self.owner, *arguments))
        own_code = _own_code((self.function, self.owner, arguments))
        # A user's code can depend on anything at all, so only tracing it shows what it does now.
        program = self._export(arguments, held) if own_code is None else None
        content = (values, own_code) if program is None else _operations(program)
        threads = 1 if self.single else torch.get_num_threads()
        machine = threads, torch.__version__, _processor()
        key = cache.fingerprint(self.function.__qualname__, self.single, machine, layouts, content)
        library = _cached_library(
            f"{self.function.__name__}-{key}",
            lambda path: _compile(program or self._export(arguments, held), threads, path),
        )
        return lambda tensors: build(iter(library.boxed_run(held + tensors)))

    @torch.inference_mode(False)
    @torch.no_grad()
    def _export(self, arguments: Any, held: list[Tensor]) -> "torch.export.ExportedProgram":
        function, whole = self.function, (self.owner, arguments)

        class Lifted(torch.nn.Module):
            def forward(self, inputs: list[Tensor]) -> list[Tensor]:
                sources = {True: iter(inputs), False: iter(inputs[len(held) :])}
                owner, given = rebuilt(
                    whole, lambda leaf, at: next(sources[at]) if isinstance(leaf, Tensor) else leaf
                )
                return [each.contiguous() for each in tensors_in([function(owner, *given)], [])]

        rows = torch.zeros(1 if self.single else EXAMPLE_ROWS, dtype=torch.long)
        batch = None if self.single else {0: torch.export.Dim("batch", min=1, max=2**20)}
        given = tensors_in(arguments, [])
        example = [t.clone() for t in held] + [t[rows] if t.ndim else t.clone() for t in given]
        axes = [None] * len(held) + [batch if tensor.ndim else None for tensor in given]
        with warnings.catch_warnings(action="ignore"):
            return torch.export.export(
                Lifted(), ([t.contiguous() for t in example],), dynamic_shapes=(axes,)
            )


@torch.inference_mode(False)
@torch.no_grad()
def _compile(program: "torch.export.ExportedProgram", threads: int, path: Path) -> None:
    from torch._inductor import aoti_compile_and_package

    options = {"cpp.threads": threads}
    with warnings.catch_warnings(action="ignore"):
        aoti_compile_and_package(program, package_path=str(path), inductor_configs=options)


def _cached_library(name: str, make: Callable[[Path], None]) -> Any:
    if found := library_cache.find(name):
        with suppress(RuntimeError):  # another process may have evicted it since
            return _open(found)
    with progress_bar("compiling, once", None) as show, tempfile.TemporaryDirectory() as folder:
        show(0, "this may take minutes, and is then cached")
        make(path := Path(folder, "library.pt2"))
        library = _open(path)
        library_cache.store(name, path.read_bytes())
    return library


def _own_code(value: object) -> list[str] | None:
    """Fingerprints of trajsim's code behind a value, or None if any is a user's."""
    folders = {cache.CORE / name for name in ALWAYS_READ}
    for definition in definitions_in(value):
        package = str(definition.__module__).partition(".")[0]
        if package == "trajsim":
            folders.add(Path(inspect.getfile(definition)).parent)
        elif package not in LIBRARIES:
            return None
    return sorted(map(cache.code_stamp, folders))


def _operations(program: "torch.export.ExportedProgram") -> list[Any]:
    """All that a traced program does, in a form that is the same in every process."""
    graphs = [m for m in program.graph_module.modules() if isinstance(m, torch.fx.GraphModule)]
    constants = [
        (each.dtype, each.tolist()) if isinstance(each, Tensor) else each
        for each in program.constants.values()
    ]
    return [graph.code for graph in graphs] + constants


def _processor() -> list[str]:
    """The CPU's instruction sets: a library uses them all, and machines may share a cache."""
    about = Path("/proc/cpuinfo")
    features = re.findall(r"(?m)^(?:flags|Features).*", about.read_text()) if about.exists() else []
    return [platform.machine(), torch.backends.cpu.get_cpu_capability(), *features[:1]]


def _open(path: Path) -> Any:
    # What `torch._inductor.aoti_load_package` wraps. Importing that would take seconds.
    return torch._C._aoti.AOTIModelPackageLoader(str(path), "model", True, 1, -1)
