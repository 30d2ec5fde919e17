"""`trajsim data import`: files of tracks in; a folder with a scenario file out."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import shapely
from PIL import Image

from trajsim._util.errors import InputError, check_unused
from trajsim._util.files import check_vacant, replacing
from trajsim.config.registry import SCENARIO_FILE
from trajsim.data.importing import imported
from trajsim.data.importing.maps import SiteMap, read_map
from trajsim.data.importing.options import ImportOptions, SiteOptions
from trajsim.data.importing.template import BOUNDS, OBSTACLES, Defaults
from trajsim.data.importing.tracks import read_tracks

MOSTLY = 0.95  # of the rows: with fewer on the map, import says so


def import_files(
    paths: Sequence[Path], out: Path, options: ImportOptions, site: SiteOptions | None = None
) -> imported.Imported:
    """Import files of tracks into the folder `out`, with a scenario file, and return the tracks.

    The folder appears whole or not at all, and one that holds anything is never touched.
    """
    out, site = check_vacant(out), site or SiteOptions()
    tracks = read_tracks(paths, options)
    defaults, drawn = Defaults(tracks), SiteMap(None)
    if site.map:
        drawn = read_map(site.map, site.map_origin, tracks, paths, defaults.body)
        if drawn.inside < MOSTLY:
            hint = f"{1 - drawn.inside:.0%} of the rows lie off the map, and give no route."
            tracks = tracks._replace(hints=[*tracks.hints, hint])
    else:
        check_unused({"map_origin": site.map_origin}, "without --map")
    shapes = {BOUNDS: drawn.free or defaults.free_space(), OBSTACLES: drawn.obstacles}
    photo = _photo(site, tracks)
    text = defaults.text(out.name, shapes[BOUNDS], bool(drawn.obstacles), photo)
    with replacing(out) as partial:
        partial.mkdir()
        imported.save(tracks, partial / imported.FILE_NAME)
        (partial / SCENARIO_FILE).write_text(text, encoding="utf-8")
        for name, shape in shapes.items():
            if shape:
                own = shapely.transform(shape, tracks.header.coordinates.from_metres)
                (partial / name).write_text(shapely.to_wkt(own, rounding_precision=-1), "utf-8")
        if site.photo and photo:
            shutil.copyfile(site.photo, partial / photo["file"])
    return tracks


def _photo(site: SiteOptions, tracks: imported.Imported) -> dict[str, Any] | None:
    """The scenario file's `photo`. With tracks in pixels, by default a frame of their video."""
    if site.photo is None:
        check_unused({"photo_at": site.photo_at}, "without --photo")
        return None
    coordinates = tracks.header.coordinates
    if site.photo_at is None and coordinates.unit != "px":
        raise InputError("--photo needs --photo-at X,Y,SCALE, as docs/own-data.md says")
    try:
        with Image.open(site.photo, formats=["PNG", "JPEG"]) as image:
            image.load()
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{site.photo} is not a PNG or JPEG picture: {error}") from None
    x, y, pixel = site.photo_at or (0.0, 0.0, coordinates.scale)
    return {"file": f"photo.{str(image.format).lower()}", "top_left": [x, y], "pixel": pixel}
