"""Compiling a batched function to a library for the CPU, once, for any batch size.

torch.compile would trace again in every process, and check its guards at every call. This exports
the function with all the tensors that it reads as inputs, and caches the library on disk.
"""

import inspect
import platform
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from trajsim.data import cache
from trajsim.engine.lifting import builder, rebuilt, tensors_in
from trajsim.files import replacing
from trajsim.progress import progress_bar

ALWAYS_READ = ("engine", "tensors.py", "predictor.py", "settings.py", "data/timeline.py")
EXAMPLE_ROWS = 64  # what the kernels are tuned for, whichever batch comes first


class Native:
    """`function(owner, *arguments)`, where every tensor argument with axes has the batch first.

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
        if (version := self.versions.get(shapes)) is None:
            version = self.versions[shapes] = self._load(arguments)
        return version(tensors, arguments)

    def _load(self, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        held: list[Tensor] = []
        facts: list[Any] = []
        code = {cache.CORE / name for name in ALWAYS_READ}
        code.add(Path(inspect.getfile(self.function)).parent)

        def note(leaf: Any, is_held: bool) -> Any:
            if isinstance(leaf, Tensor):
                held.extend([leaf.detach().contiguous()] * is_held)
                facts.append((leaf.dtype, leaf.shape[not is_held :]))
            elif not isinstance(leaf, type):  # in a form that is the same in every process
                facts.append(sorted(leaf) if type(leaf) is set else getattr(leaf, "__name__", leaf))
            elif leaf.__module__.startswith("trajsim."):
                facts.append(leaf.__qualname__)
                code.add(Path(inspect.getfile(leaf)).parent)
            return leaf

        rebuilt((self.owner, arguments), note)
        threads = 1 if self.single else torch.get_num_threads()
        what = (
            self.function.__qualname__,
            self.single,
            threads,
            torch.__version__,
            _processor(),
            facts,
        )
        name = cache.fingerprint(what, sorted(map(cache.code_stamp, code)))
        path = cache.cache_folder() / "compiled" / f"{self.function.__name__}-{name}.pt2"
        build = builder(self.function(self.owner, *arguments))
        try:
            library = _open(path)
        except RuntimeError:  # not made yet, or damaged
            try:
                with progress_bar("compiling, once", None), replacing(path) as partial:
                    self._compile(arguments, held, threads, partial)
                library = _open(path)
            except Exception as error:  # compilers fail in many ways, and eager code is as right
                cause = str(error).strip().partition("\n")[0]
                warnings.warn(f"compiling failed, so this runs slower: {cause}", stacklevel=2)
                return lambda tensors, given: self.function(self.owner, *given)
        return lambda tensors, given: build(iter(library.boxed_run(held + tensors)))

    @torch.inference_mode(False)
    @torch.no_grad()
    def _compile(self, arguments: Any, held: list[Tensor], threads: int, path: Path) -> None:
        from torch._inductor import aoti_compile_and_package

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
        options = {"cpp.threads": threads}
        with warnings.catch_warnings(action="ignore"):
            program = torch.export.export(
                Lifted(), ([t.contiguous() for t in example],), dynamic_shapes=(axes,)
            )
            aoti_compile_and_package(program, package_path=str(path), inductor_configs=options)


def _processor() -> list[str]:
    """A library uses every instruction that this one has, and a cache may be shared by machines."""
    about = Path("/proc/cpuinfo")
    features = re.findall(r"(?m)^(?:flags|Features).*", about.read_text()) if about.exists() else []
    return [platform.machine(), *features[:1]]


def _open(path: Path) -> Any:
    if not path.exists():
        raise RuntimeError(f"no library at {path}")
    # What `torch._inductor.aoti_load_package` wraps. Importing that would take seconds.
    return torch._C._aoti.AOTIModelPackageLoader(str(path), "model", True, 1, -1)
