"""Gymnasium adapters on the batched loop."""
