"""The pretend GPU refuses what a real one would. Otherwise the tests on it would show nothing."""

import numpy as np
import pytest
import torch

pytestmark = pytest.mark.pretend_gpu


def test_devices_do_not_mix():
    values = torch.arange(6.0, device="cuda")
    assert values.is_cuda and (values + torch.tensor(1.0)).cpu().tolist() == [1, 2, 3, 4, 5, 6]
    for mix in (lambda: values + torch.ones(6), lambda: torch.ones(6)[values.long()]):
        with pytest.raises(RuntimeError, match="same device"):
            mix()
    with pytest.raises(TypeError, match="numpy"):
        np.asarray(values)


def test_a_graph_replays_on_its_buffers_and_cannot_wait():
    values, graph = torch.arange(6.0, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total = (2 * values)[1:].sum()
    values.add_(1)
    graph.replay()
    assert total.item() == 40
    for wait in (total.item, values.cpu, lambda: values[values > 1], lambda: values[[0, 1]]):
        with pytest.raises(RuntimeError, match="capturing"), torch.cuda.graph(graph):
            wait()


def test_compiling_traces():
    values = torch.ones(2, device="cuda")
    assert torch.compile(lambda x: x + 1, fullgraph=True)(values).tolist() == [2, 2]
    with pytest.raises(Exception, match=r"(?i)data.dependent"):
        torch.compile(lambda x: x if x.sum() > 0 else -x, fullgraph=True)(values)
