import copy

import torch
from helpers import assert_close
from torch import nn

from trajsim.predictors import optimisers


def test_muon_steps_as_torch_s_own_does_and_leaves_thin_layers_to_adamw():
    torch.manual_seed(0)
    ours = nn.Sequential(
        *(nn.Linear(*shape, bias=False) for shape in [(32, 80), (80, 32), (32, 48), (48, 2)])
    )
    before, theirs = copy.deepcopy(ours), copy.deepcopy(ours)
    *hidden, thin = theirs.parameters()
    muon = optimisers.make_optimiser("muon", ours, weight_decay=0.1)
    references = [
        torch.optim.Muon(hidden, 1e-3, 0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([thin], 1e-3, (0.9, 0.98), weight_decay=0.1),
    ]
    for _ in range(3):
        for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimiser in (muon, *references):
            optimiser.step()
    for start, one, other in zip(*(m.parameters() for m in (before, ours, theirs)), strict=True):
        assert (one - other).norm() < 0.05 * (other - start).norm()


def test_blending_by_one_over_the_count_gives_the_mean():
    mean, *models = (nn.Linear(2, 2) for _ in range(4))
    for count, model in enumerate(models, 1):
        optimisers.blend(mean, model, 1 / count)
    assert_close(mean.weight, sum(model.weight for model in models) / 3)
