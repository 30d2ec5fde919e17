"""Drawing and playback in pygame. One renderer serves the environments, the player and export."""

from contextlib import redirect_stdout

with redirect_stdout(None):  # pygame's greeting would land among results
    import pygame  # noqa: F401
