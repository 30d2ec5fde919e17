"""Drawing and playback in pygame. One renderer serves the environments, the player and export."""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # its greeting would land in stdout
