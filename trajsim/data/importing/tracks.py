"""Turning a table's cells into validated, cleaned tracks in SI units."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajsim._util.errors import InputError, check_choice, check_unused
from trajsim._util.validation import parse
from trajsim.data import cleaning
from trajsim.data.importing import bodies, classes, columns, faults, scenes, summer_time, times
from trajsim.data.importing.cells import (
    combined_labels,
    has_no_label,
    read_ids,
    read_labels,
    read_numbers,
)
from trajsim.data.importing.coordinates import altitude_scale, place_roles, read_places
from trajsim.data.importing.files import read_file
from trajsim.data.importing.imported import AIR_STEP, GROUND_STEP, Imported, TracksHeader, step_for
from trajsim.data.importing.layouts import as_rows
from trajsim.data.importing.options import ImportOptions
from trajsim.data.importing.table import Table, is_text
from trajsim.data.provenance import file_digests
from trajsim.data.samples import Samples
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.recording import BODY, MAX_AGENTS, Recording

GAP_STEPS = 6  # of the scenario, or 2.5 of the file's if that is longer: a longer gap ends a track
BALLS = ("ball", "Ball", "BALL")  # ids that say what they are
MAX_ALTITUDE = 30_000.0  # metres


def read_tracks(paths: Sequence[Path], options: ImportOptions) -> Imported:
    """Read, validate and clean files of tracks. Each is a scene, unless it has a scene column."""
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    if len(set(stems)) < len(stems):
        raise InputError("two of these files have the same name; rename one, or leave it out")
    choose = partial(columns.choose, options=options)
    if len(paths) == 1:
        check_unused({"together": options.together}, "on one file")
    tables = [as_rows(read_file(path, choose, sheet=options.sheet), options) for path in paths]
    tracks = _interpret(Table.join(tables), stems, options)
    used = [*paths, *filter(None, [options.classes_from])]
    return tracks._replace(header=replace(tracks.header, files=file_digests(used)))


def recording_from_dataframe(
    frame: Any, dt: float | None, name: str, given: Mapping[str, Any]
) -> Recording:
    """Import one scene from a pandas DataFrame.

    Args:
        frame: A row for each agent at each time. A named index counts as columns.
        dt: Seconds a step; None takes the default for ground or air.
        name: The recording's name, also used in errors.
        given: Fields of `ImportOptions`.

    Returns:
        The tracks, resampled to `dt`.
    """
    options = parse(ImportOptions, given, "from_dataframe")
    if dt is not None and not 0 < dt < np.inf:
        raise InputError(f"dt must be a positive number of seconds, not {dt!r}")
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    table = Table.of_dataframe(name, frame, partial(columns.choose, options=options), None)
    check_unused({"together": options.together, "sheet": options.sheet}, "on a DataFrame")
    tracks = _interpret(as_rows(table, options), [name], options)
    if len(tracks.header.scenes) > 1:
        by = repr(table.columns["scene"].title) if "scene" in table.columns else "visit"
        raise InputError(f"{name} holds several scenes; group it by {by} and pass each")
    return tracks.samples.resample(name, dt or tracks.step)


def _interpret(table: Table, stems: list[str], options: ImportOptions) -> Imported:
    try:
        with np.errstate(over="ignore", invalid="ignore"):  # huge values meet a limit below
            return _tracks(table, stems, options)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
        raise InputError(
            f"{table.name}: a column is of a type that cannot be used: {error}"
        ) from None


def _tracks(table: Table, stems: list[str], options: ImportOptions) -> Imported:
    tally = cleaning.Tally()
    if options.skip_missing and not (nameless := has_no_label(table.cells["id"])).all():
        tally["rows with no id dropped"] += int(nameless.sum())
        table = table.keep(~nameless)
    kind, names = _read_classes(table, options)
    flying = names == [classes.AIRCRAFT]
    if flying and "z" not in table.columns:
        raise InputError(f"{table.name}: aircraft need an altitude; add --columns z=NAME")
    dt, clock = AIR_STEP if flying else GROUND_STEP, times.time_role(table)
    axes = [*place_roles(table), *(["z"] if flying else [])]

    stamped = times.is_stamped(table, options)
    _check_options_apply(table, options, stamped, flying)
    values = read_numbers(table, axes if stamped else [clock, *axes], options.decimal)
    known = _check_finite(table, values, axes, options)
    if stamped:
        time = _read_dates(table, options)
    else:
        if clock == "frame":
            table.refuse_any(values[clock] % 1 != 0, clock, "not a whole number")
        time = values.pop(clock) * times.seconds_in_unit(table, options)
    position = np.column_stack([values.pop(role) for role in axes])
    tally["rows with no position dropped"] += int((~known).sum())
    lost = known & faults.is_placeholder(position, "lat" in table.columns)
    tally[faults.LOST] += int(lost.sum())
    if not (known := known & ~lost).any():
        raise InputError(f"{table.name} has no row with a position")
    table, kind, time, position = _keep(known, table, kind, time, position)

    coordinates, position[:, :2], wanted = read_places(table, position[:, :2], options)
    tally["rows outside the area dropped"] += int((~wanted).sum())
    table, kind, time, position = _keep(wanted, table, kind, time, position)
    if flying:
        position[:, 2] *= altitude_scale(table, options, coordinates)
        table.refuse_any(np.abs(position[:, 2]) > MAX_ALTITUDE, "z", "which is over 30 km")

    (agent, ids), (scene, titles) = (
        read_ids(table),
        scenes.read_scenes(table, stems, options.together),
    )
    scenes.check_periods(table, scene, time)
    hints = [] if options.together else scenes.hints(table, kind, time)
    if options.together:
        agent, ids = scenes.with_own_ids(table, scene, agent, ids, kind, time)
    scene, titles = scenes.cut_into_visits(table, scene, titles, time, dt)
    body = None if flying else bodies.read_bodies(table, coordinates, options)
    rows, advice = (
        (scene, agent, kind, time, position.astype(np.float32)),
        scenes.restart_advice(table),
    )
    either = f"; keep one with --duplicates first|last, or {advice}"
    samples = Samples.gather(*rows, table.place, tally, body, options.duplicates, either)
    dt, fastest = step_for(samples), np.array([classes.traits(name).jump for name in names])
    if not samples.first.all():
        classes.check_speeds(table.name, names, *samples.speeds(2 * dt), advice)
    samples = faults.without_leaps(table.name, samples, fastest, dt, advice, tally)
    samples = _clean(table.name, samples, dt, options, tally)
    heading = table.columns.get("heading")
    samples = bodies.with_true_headings(samples, heading.unit if heading else None, tally)
    if (crowd := samples.most_at_once()) > MAX_AGENTS:
        raise InputError(
            f"{table.name}: {crowd:,} agents at once is past the limit of {MAX_AGENTS:,}"
        )
    read = {
        role: table.columns[role].title or f"column {table.columns[role].number + 1}"
        for role in (clock, "id", *axes, *(() if body is None else BODY))
        if role in table.columns
    }
    header = TracksHeader(tuple(names), tuple(titles), tuple(ids), coordinates, read, dict(+tally))
    hints += [
        f"The class {name!r} is unknown, so its radius is {classes.traits(name).radius:g} m, and "
        "no shipped model forecasts it. To take it for a known one, add "
        f"--class-as {shlex.quote(name + '=pedestrian')}, or the like."
        for name in names
        if name not in classes.TRAITS
    ]
    return Imported(header, samples, hints)


def _read_dates(table: Table, options: ImportOptions) -> Array:
    seconds = times.read_stamps(table, options.time_format)
    if times.has_zone(table) or times.time_role(table) != "time":
        check_unused({"time_zone": options.time_zone}, f"on {table.name}: its times state theirs")
    elif options.time_zone:
        return summer_time.in_zone(table, seconds, options.time_zone)
    else:
        summer_time.check_no_change(table, seconds, read_ids(table)[0])
    return seconds


def _check_options_apply(table: Table, options: ImportOptions, stamped: bool, flying: bool) -> None:
    clock_is_text = is_text(table.cells[times.time_role(table)])
    for idle, names, when in (
        (stamped, ["rate", "time_unit"], "its times are read as dates or times of day"),
        (not stamped, ["time_zone"], "its times are not dates"),
        (not clock_is_text, ["time_format"], "its times are not text"),
        ("lat" in table.columns, ["unit", "scale"], "its positions are in degrees"),
        (not flying, ["altitude_unit"], "its tracks are not of aircraft; see --class"),
        (options.kind, ["classes_from"], "--class is everyone's"),
    ):
        if idle:
            given = {name: getattr(options, name) for name in names}
            check_unused(given, f"on {table.name}: {when}")


def _keep(rows: Array, table: Table, *arrays: Array) -> tuple[Any, ...]:
    return table.keep(rows), *(array if rows.all() else array[rows] for array in arrays)


def _check_finite(
    table: Table, values: dict[str, Array], axes: list[str], options: ImportOptions
) -> Array:
    """(rows,) whether a row has a position. OpenSky's format allows it to have none."""
    known = np.ones(len(table), dtype=bool)
    opensky = set(columns.OPENSKY) <= {column.name for column in table.columns.values()}
    for role, numbers in values.items():
        table.refuse_any(np.isinf(numbers), role, "not a finite number")
        if role in axes and (options.skip_missing or opensky):
            known &= ~np.isnan(numbers)
        else:
            advice = "; --skip-missing leaves such rows out" if role in axes else ""
            table.refuse_any(np.isnan(numbers), role, f"not a number{advice}")
    return known


def _read_classes(table: Table, options: ImportOptions) -> tuple[Array, list[str]]:
    """(rows,) int8 indices into the classes' usual names, which are sorted."""
    by_transponder = table.columns["id"].name in ("icao24", "icao", "callsign", "aircraftid")
    if options.classes_from and not options.kind:
        code, labels = _look_up_classes(table, options.classes_from)
    elif "class" in table.columns and not (options.kind or by_transponder):
        code, labels = read_labels(table, "class")
    else:
        usual = classes.AIRCRAFT if by_transponder else classes.PEDESTRIAN
        code, labels = np.zeros(len(table), dtype=np.int8), [options.kind or usual]
        if (
            is_text(ids := table.cells["id"])
            and (is_ball := np.asarray(pc.is_in(ids, pa.array(BALLS, ids.type)))).any()
        ):
            code, labels = is_ball.astype(np.int8), [*labels, "ball"]
    labels = _renamed(table, labels, options.class_as)
    names = sorted(set(map(classes.usual_name, labels)))
    if len(names) > classes.MAX_CLASSES:
        raise InputError(
            f"{table.name}: {len(names):,} classes is past the limit of {classes.MAX_CLASSES}; "
            "choose another column with --columns class=NAME, or one for all with --class"
        )
    if classes.AIRCRAFT in names and len(names) > 1:
        raise InputError(f"{table.name} mixes aircraft with other classes; import them apart")
    index = np.array([names.index(classes.usual_name(label)) for label in labels], dtype=np.int8)
    return index[code], names


def _renamed(table: Table, labels: list[str], class_as: Mapping[str, str]) -> list[str]:
    """The labels, with those of `--class-as` replaced."""
    changes = {label.strip().lower(): name for label, name in class_as.items()}
    for label, name in changes.items():
        check_choice(
            f"class of {table.name} in --class-as,", label, [each.lower() for each in labels]
        )
        if not name.strip():
            raise InputError(f"--class-as needs a class for {label!r}")
    if (
        table.columns["id"].name == "trackid"
        and table.columns.get("x", table.columns["id"]).usual_unit
    ):
        changes.setdefault(
            "pedestrian/bicycle", classes.PEDESTRIAN
        )  # INTERACTION does not tell them apart
    return [changes.get(label.lower(), label) for label in labels]


def _look_up_classes(table: Table, path: Path) -> tuple[Array, list[str]]:
    """Each row's class index, and the labels, from a table of ids such as inD's tracksMeta."""

    def choose(source: str, titles: Sequence[str]) -> dict[str, columns.Column]:
        found = columns.find(source, titles)
        if not {"id", "class"} <= set(found):
            raise InputError(f"{source} must have columns named id (or trackId) and class")
        return {role: found[role] for role in ("id", "class", "scene") if role in found}

    listing = read_file(path, choose, least_columns=2)
    roles = [role for role in ("scene", "id") if role in listing.columns and role in table.columns]
    (kind, labels), (listed, keys) = read_labels(listing, "class"), combined_labels(listing, roles)
    last = np.zeros(len(keys), dtype=np.int32)
    last[listed] = kind
    listing.refuse_any(last[listed] != kind, "id", "which is listed with two classes")
    (code, wanted), class_of = combined_labels(table, roles), dict(zip(keys, last, strict=True))
    found = np.array([class_of.get(key, -1) for key in wanted])[code]
    table.refuse_any(found < 0, "id", f"which {path} does not list")
    used, index = np.unique(found, return_inverse=True)
    return index, [labels[each] for each in used]


def _clean(
    source: str, samples: Samples, dt: float, options: ImportOptions, tally: cleaning.Tally
) -> Samples:
    if samples.position.shape[1] == 3:  # receivers repeat the last position until a new one comes
        same = (samples.position[:, :2] == np.roll(samples.position[:, :2], 1, 0)).all(1)
        samples = samples.drop(same & ~samples.first, tally, "stale positions dropped")
    if not samples.first.all():
        usual = samples.usual_interval
        samples = samples.split_at_gaps(options.max_gap or max(GAP_STEPS * dt, 2.5 * usual), tally)
    samples = samples.drop_single_rows(tally)
    if not len(samples):
        raise InputError(f"{source}: no track has more than one row; check the column of ids")
    return samples
