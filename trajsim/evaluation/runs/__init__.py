"""Finished runs: saving, resuming, comparing and gating them."""
