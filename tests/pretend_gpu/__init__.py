"""A pretend GPU, on which torch runs trajsim's CUDA path.

- Tensors claim `cuda:0` and hold CPU data. Mixing devices, and `.numpy()`, raise as on CUDA.
- A CUDA graph records operations and replays them on the same buffers. Waiting for the device
  during a capture raises.
- `torch.compile` has the real Dynamo trace the function, and then runs it eagerly.

It shows nothing of speed, numerics, streams, cuDNN or generated kernels. It changes torch for good,
so the tests marked `pretend_gpu` run in a process of their own. It knows nothing of trajsim.
"""
