"""What torch 2.11, the oldest that trajsim takes, fails to trace though later releases can."""

import sys
from contextlib import contextmanager

from torch.overrides import TorchFunctionMode


class Untraceable(BaseException):
    """No Exception, which would be answered by falling back to eager code."""


@contextmanager
def checks():
    """Raises if the code inside calls `_replace`, or gives torch a named tuple as a sequence."""
    sys.setprofile(_refuse_replace)
    try:
        with _RefuseNamedTuples():
            yield
    finally:
        sys.setprofile(None)


def _refuse_replace(frame, event, argument):
    if event == "call" and frame.f_code.co_name == "_replace":
        raise Untraceable("use `replaced` in compiled code, not `_replace`")


class _RefuseNamedTuples(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if any(hasattr(type(each), "_fields") for each in args):
            raise Untraceable(f"give {function.__name__} a list, not a named tuple")
        return function(*args, **(kwargs or {}))
