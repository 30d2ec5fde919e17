"""CUDA graphs and streams: a capture records operations, and a replay repeats them in place."""

from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves


class Graph:
    capturing = None  # the graph that is being recorded
    replays = 0  # of all graphs

    def __init__(self):
        self.operations = []  # (operator, args, kwargs, outputs to overwrite), on host tensors

    def replay(self):
        Graph.replays += 1
        with _disable_current_modes(), torch.inference_mode(), torch._C._DisableAutocast():
            for operator, args, kwargs, outputs in self.operations:
                results = operator(*args, **kwargs)
                if isinstance(outputs, torch.Tensor):
                    outputs.copy_(results)
                elif outputs is not None:
                    torch._foreach_copy_(tree_leaves(outputs), tree_leaves(results))


class Stream:
    def wait_stream(self, other):
        pass


@contextmanager
def capture(graph, **options):
    Graph.capturing = graph
    try:
        yield
    finally:
        Graph.capturing = None


def wait_for_device(why):
    if Graph.capturing is not None:
        raise RuntimeError(f"operation not permitted when stream is capturing: {why}")
