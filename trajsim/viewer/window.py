"""Opening a window, or saying clearly that there is no screen for one."""

import os

import pygame

from trajsim._util.errors import InputError


def surface(size: tuple[int, int], window_or: str | None) -> pygame.Surface:
    """Open a window, or make a surface in memory.

    Args:
        size: Width and height in pixels.
        window_or: None for a surface in memory. For a window, the advice that ends the
            InputError raised if there is no display.

    Returns:
        The surface to draw on.
    """
    if window_or is None:
        return pygame.Surface(size)
    try:
        pygame.display.init()
        # With no screen SDL falls back on drivers that show nothing; those must be asked for.
        visible = pygame.display.get_driver() not in ("offscreen", "dummy")
    except pygame.error:
        visible = False
    if not visible and os.environ.get("SDL_VIDEODRIVER") not in ("offscreen", "dummy"):
        pygame.display.quit()
        raise InputError(f"there is no display to open a window on; {window_or}")
    pygame.display.set_caption("trajsim")
    return pygame.display.set_mode(size, pygame.RESIZABLE)
