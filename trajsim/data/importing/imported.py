"""Imported tracks, in memory and as one Parquet file. docs/formats.md describes it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from trajsim._util import checksums
from trajsim._util.errors import InputError, check_format
from trajsim._util.validation import Checked, parse
from trajsim.data import cleaning
from trajsim.data.importing.classes import traits
from trajsim.data.importing.coordinates import Coordinates
from trajsim.data.samples import Samples
from trajsim.datatypes.recording import BODY, Recording

FORMAT = 2  # 1 had only Parquet's checksums, which leave out the header and the layout
FILE_NAME = "tracks.parquet"
GROUND_STEP, AIR_STEP = 0.2, 2.5  # seconds, of a new scenario
SPARSE = 10.0  # seconds between a track's rows


@dataclass(frozen=True)
class TracksHeader(Checked):
    """The metadata of imported tracks: names, coordinates, and how they were read and cleaned."""

    classes: tuple[str, ...]  # what `kind` indexes
    scenes: tuple[str, ...]  # what `scene` indexes
    ids: tuple[str, ...]  # what `agent` indexes; empty if the source's ids are whole numbers
    coordinates: Coordinates
    columns: dict[str, str]  # the source's titles, by role
    cleaning: dict[str, int]
    files: dict[str, str] = field(default_factory=dict)  # the sources' SHA-256, by name


class Imported(NamedTuple):
    """Imported tracks, at the source's own times so that a scenario's step can change freely."""

    header: TracksHeader
    samples: Samples
    hints: Sequence[str] = ()  # for its user, on what may not be as was meant

    @property
    def flying(self) -> bool:
        """Whether the positions have an altitude."""
        return self.samples.position.shape[1] == 3

    @property
    def step(self) -> float:
        """The default step, in seconds, of a scenario on these tracks."""
        return step_for(self.samples)

    @property
    def durations(self) -> list[float]:
        """The seconds of each scene."""
        return [float(np.ptp(scene.time)) for scene in self.samples.scenes()]

    def summary(self) -> dict[str, Any]:
        """Counts and median speeds as JSON values, to show that the file was read as meant."""
        samples, (kind, speed) = self.samples, self.samples.speeds(2 * self.step)
        classes = {
            name: {
                "tracks": int((samples.kind[samples.first] == index).sum()),
                "median_speed": float(np.median(speed[kind == index])) if index in kind else None,
            }
            for index, name in enumerate(self.header.classes)
        }
        sizes = {"rows": len(samples), "scenes": len(durations := self.durations)}
        return sizes | {"minutes": sum(durations) / 60, "classes": classes}

    def recordings(self, dt: float, tally: cleaning.Tally) -> list[Recording]:
        """A recording for each scene, resampled to `dt`, with tracks split at tracker jumps."""
        jump = np.array([traits(name).jump for name in self.header.classes])
        recordings = []
        for scene in self.samples.scenes():
            recording = scene.resample(self.header.scenes[scene.scene[0]], dt)
            recordings.append(cleaning.split_at_jumps(recording, tally, speed=jump[recording.kind]))
        return recordings


def step_for(samples: Samples) -> float:
    """The seconds of a step for these tracks: a tenth of their interval, if they are sparse."""
    if samples.position.shape[1] == 3:
        return AIR_STEP
    usual = samples.usual_interval
    return GROUND_STEP if usual <= SPARSE else float(f"{usual / 10:.1g}")


def save(tracks: Imported, path: Path) -> None:
    """Write the tracks as Parquet, with the header and checksums in its metadata."""
    columns = dict(vars(tracks.samples))
    columns |= zip("xyz", columns.pop("position").T, strict=False)
    body = columns.pop("body")
    columns |= zip(BODY, () if body is None else body.T, strict=False)
    header = {"format": FORMAT, **asdict(tracks.header), "rows": checksums.of_arrays(columns)}
    table = pa.table(columns, metadata={"trajsim": json.dumps(checksums.seal(header))})
    parquet.write_table(table, path, use_dictionary=["scene", "kind"], write_page_checksum=True)


def load_header(path: Path) -> TracksHeader:
    """Read and verify a tracks file's header, without its rows."""
    return _read_header(path)[0]


def _read_header(path: Path) -> tuple[TracksHeader, str | None]:
    """The header, and the checksum of the rows if the file has one."""
    try:
        fields = json.loads(parquet.read_schema(path).metadata[b"trajsim"])
        if fields["format"] in (1, FORMAT):
            fields = checksums.unseal(fields, path, required=fields["format"] == FORMAT)
        version, checksum = fields.pop("format"), fields.pop("rows", None)
    except FileNotFoundError:
        raise InputError(
            f"no imported tracks at {path}; `trajsim data import` writes them"
        ) from None
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise _damaged(path) from error
    if version != 1:
        check_format(path, version, FORMAT)
    return parse(TracksHeader, fields, path), checksum


def load(path: Path) -> Imported:
    """Read and verify a file that `save` wrote. Raises InputError if it is missing or damaged."""
    header, checksum = _read_header(path)
    try:
        with parquet.ParquetFile(path, page_checksum_verification=True) as file:
            table = file.read()
        columns = {name: table[name].to_numpy() for name in table.column_names}
        if checksum:
            checksums.verify(path, checksums.of_arrays(columns), checksum)
        position = np.column_stack([columns.pop(axis) for axis in "xyz" if axis in columns])
        body = np.column_stack([columns.pop(name) for name in BODY]) if BODY[0] in columns else None
        samples = Samples(position=position, body=body, **columns)
        whole = samples.first[0] and np.isfinite(position).all() and np.isfinite(samples.time).all()
        for index, names in ((samples.kind, header.classes), (samples.scene, header.scenes)):
            whole &= 0 <= index.min() <= index.max() < len(names)
    except (pa.ArrowException, OSError, TypeError, ValueError, IndexError) as error:
        raise _damaged(path) from error
    if not whole:
        raise _damaged(path)
    return Imported(header, samples)


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} was not written by `trajsim data import`, or is damaged")
