"""The built-in traffic models, one file each."""
