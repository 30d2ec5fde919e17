"""Plug-ins: planners and baselines."""
