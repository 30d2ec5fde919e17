"""Turning pure functions of tensors into CPU libraries and CUDA graphs."""
