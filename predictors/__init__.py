"""Plug-ins: one file a model, with shared layers, one training loop and shipped weights."""
