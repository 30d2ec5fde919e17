"""Noise for planners and traffic models, whose draws depend on a key alone and not on the batch."""

from trajsim._util.noise import key_of, mix, normal, uniform

__all__ = ["key_of", "mix", "normal", "uniform"]
