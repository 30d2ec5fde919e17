"""The built-in robots, one file each."""
