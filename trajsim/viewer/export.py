"""Videos and pictures of what the player shows, with no display."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
from PIL import Image

from trajsim._util.errors import InputError
from trajsim._util.files import replacing
from trajsim.datatypes.arrays import Array
from trajsim.viewer.player import Player
from trajsim.viewer.renderer import to_array

FRAME_RATES = {".mp4": 30, ".gif": 12.5}
HOLD = 1.0  # seconds for which the last moment stays
MAX_GIF_PIXELS = 600_000_000  # a GIF is made in memory


def picture(player: Player) -> Array:
    """Draw the player's current frame, and return it as (height, width, 3) bytes."""
    player.draw()
    return to_array(player.surface)


def save_picture(player: Player, path: Path) -> None:
    """Write the player's current frame as a PNG."""
    with replacing(path) as partial:
        Image.fromarray(picture(player)).save(partial, "PNG")


def save_video(player: Player, path: Path, seconds: float | None = None) -> None:
    """Write an MP4 or GIF from the playhead to the clip's end, or for `seconds` of scene time."""
    settings, rate = player.clip.settings, FRAME_RATES[path.suffix.lower()]
    end = min(player.clip.steps, player.time + (seconds or np.inf) / settings.dt)
    times = np.arange(player.time, end, player.speed * settings.frame_rate / rate)
    times = np.append(times, [end] * round(HOLD * rate))
    if (
        path.suffix.lower() == ".gif"
        and len(times) * np.prod(player.surface.get_size()) > MAX_GIF_PIXELS
    ):
        raise InputError("that is too long for a GIF; lower --seconds or --size, or write an .mp4")

    def frames() -> Iterator[Array]:
        for time in times:
            player.seek(time)
            yield picture(player)

    write_frames(frames(), path, rate)


def write_frames(frames: Iterable[Array], path: Path, rate: float) -> None:
    """Write RGB frames at `rate` a second: as an MP4 if `path` ends so, else as a looping GIF."""
    with replacing(path) as partial:
        if path.suffix.lower() == ".mp4":
            with imageio.get_writer(partial, fps=rate, macro_block_size=2, quality=7) as writer:
                for frame in frames:
                    writer.append_data(frame)
            return
        # With one palette and no dithering, what stands still costs nothing from frame to frame.
        images = map(Image.fromarray, frames)
        first = next(images).quantize(255, Image.Quantize.FASTOCTREE)
        rest = (image.quantize(palette=first, dither=Image.Dither.NONE) for image in images)
        first.save(partial, save_all=True, append_images=rest, duration=1000 / rate, loop=0)
