"""`joint` as an ONNX model, with its site and its regions inside."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from trajsim import __version__
from trajsim._util.errors import InputError, missing_extra
from trajsim._util.files import replacing
from trajsim._util.trees import take_rows
from trajsim.config import registry
from trajsim.datatypes.forecast import History
from trajsim.forecasting.deployment import Deployment

from .joint import Joint

FORMAT = 1
OUTPUTS = ("position", "weight", "own_weight", "radius")


class _Graph(nn.Module):
    """A deployment as a function of plain tensors."""

    def __init__(self, deployment: Deployment) -> None:
        super().__init__()
        self.model, self.predictor, self.task, self.site = deployment

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        position, kind = inputs["history"], inputs["kind"]
        first = torch.zeros_like(kind[:, 0])
        history = History(
            position,
            inputs["seen"],
            id=torch.zeros_like(kind),
            kind=kind,
            context=inputs.get("wind", position[:, 0, 0, :0]),
            key=first,
            dt=self.task.horizon.dt,
            site=take_rows(self.site, first),
            given=inputs.get("given"),
        )
        made = self.predictor.predict(history, self.task.horizon.future, self.task.samples)
        outputs = {name: value for name in OUTPUTS if (value := getattr(made, name)) is not None}
        if made.newcomers is not None:
            outputs |= {f"newcomer_{k}": v for k, v in made.newcomers._asdict().items()}
        return outputs


def export_onnx(deployment: Deployment, path: Path) -> tuple[list[str], list[str]]:
    """Write the model, for any number of scenes and agents. Names its inputs and outputs."""
    if not isinstance(deployment.model, Joint):
        raise InputError(f"only joint can be exported, not {registry.label(deployment.model)}")
    if not find_spec("onnxscript"):
        raise missing_extra("onnx")
    graph, task = _Graph(deepcopy(deployment)).eval(), deployment.task
    vars(graph.model)["has_bfloat16"] = False
    slots, horizon = (3, 5), task.horizon
    inputs = {
        "history": torch.zeros(*slots, horizon.observed, task.dimensions),
        "seen": torch.ones(*slots, horizon.observed, dtype=torch.bool),
        "kind": torch.zeros(slots, dtype=torch.long),
    }
    if graph.model.conditional:
        inputs["given"] = torch.full((*slots, horizon.future, task.dimensions), torch.nan)
    axes = {name: {0: "scenes", 1: "agents"} for name in inputs}
    if task.context:
        inputs["wind"], axes["wind"] = torch.zeros(slots[0], task.context), {0: "scenes"}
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
    about = {"format": FORMAT, "version": __version__, "dt": horizon.dt, "classes": task.classes}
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
