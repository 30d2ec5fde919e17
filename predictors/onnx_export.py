"""`joint` as an ONNX model, with its site and its regions inside."""

from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor, nn

from trajsim._util.errors import InputError
from trajsim._util.onnx_files import write_onnx
from trajsim._util.trees import take_rows
from trajsim.config import registry
from trajsim.datatypes.forecast import History
from trajsim.forecasting.deployment import Deployment

from .joint import Joint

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
    return write_onnx(graph, inputs, axes, {"dt": horizon.dt, "classes": task.classes}, path)
