"""The batched simulation: pure functions of tensors, with fixed shapes and masks."""
