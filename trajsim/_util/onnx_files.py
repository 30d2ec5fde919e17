"""Writing a torch module as an ONNX file."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from trajsim._util.errors import missing_extra
from trajsim._util.files import replacing

FORMAT = 1


def write_onnx(
    graph: nn.Module,
    inputs: dict[str, Tensor],
    axes: dict[str, dict[int, str]],
    about: dict[str, Any],
    path: Path,
) -> tuple[list[str], list[str]]:
    """Export a module whose `forward(inputs)` takes and gives tensors by name.

    Args:
        graph: The module.
        inputs: Examples of what it takes.
        axes: For each of those, the names of the axes that may have any length.
        about: Stored as JSON, under the metadata key `trajsim`.
        path: The file to write.

    Returns:
        The names of its inputs, and of its outputs.
    """
    if not find_spec("onnxscript"):
        raise missing_extra("onnx")
    with torch.no_grad(), _quietly():
        names = list(inputs), list(graph(inputs))
        program = torch.onnx.export(
            graph,
            kwargs={"inputs": inputs},
            input_names=names[0],
            output_names=names[1],
            dynamic_shapes={"inputs": axes},
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of the machine that exported it
    about = {"format": FORMAT, "version": version("trajsim"), **about}
    program.model.metadata_props["trajsim"] = json.dumps(about)
    with replacing(path) as partial:
        program.save(partial, external_data=False)
    return names


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of libraries that this model does not use, and of its own internals."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
