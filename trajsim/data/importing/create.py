"""`trajsim data import`: files of tracks in; a folder with a scenario file out."""

from collections.abc import Sequence
from pathlib import Path

from trajsim._util.files import check_vacant, replacing
from trajsim.config.registry import SCENARIO_FILE
from trajsim.data.importing import imported
from trajsim.data.importing.options import ImportOptions
from trajsim.data.importing.template import scenario_text
from trajsim.data.importing.tracks import read_tracks


def import_files(paths: Sequence[Path], out: Path, options: ImportOptions) -> imported.Imported:
    """Import files of tracks into the folder `out`, with a scenario file, and return the tracks.

    The folder appears whole or not at all, and one that holds anything is never touched.
    """
    out = check_vacant(out)
    tracks = read_tracks(paths, options)
    text = scenario_text(out.name, tracks)
    with replacing(out) as partial:
        partial.mkdir()
        imported.save(tracks, partial / imported.FILE_NAME)
        (partial / SCENARIO_FILE).write_text(text, encoding="utf-8")
    return tracks
