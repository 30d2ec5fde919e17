import os

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def _own_cache_and_no_screen(tmp_path_factory):
    """Parallel workers share one cache, which is not the user's."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRAJSIM_CACHE", str(shared / "cache"))
        patch.setenv("SDL_VIDEODRIVER", "dummy")
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


@pytest.fixture(params=["airspace", "roundabout", "court"])
def scenario(request):
    return request.param
