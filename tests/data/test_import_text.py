"""A file as people save it gives the clean file's tracks, or an error that names the cause."""

import csv
import gzip

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import assert_same, read, walkers

from trajsim import InputError
from trajsim.data.importing import files, table

TABLE = walkers()
CLEAN = TABLE.to_csv(index=False)
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
KNOWN = {"rate": 2.5, "unit": "m"}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return read(tmp_path_factory.mktemp("clean"), CLEAN, **KNOWN)


def test_the_clean_file_is_read_as_written(clean):
    assert clean.samples.agent.tolist() == TABLE["id"].tolist()
    assert clean.samples.time == pytest.approx(TABLE["frame"] * 0.4)
    assert clean.samples.position == pytest.approx(TABLE[["x", "y"]].to_numpy())


@given(
    separator=st.sampled_from([",", ";", "\t", "|", " "]),
    decimal=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    title=st.sampled_from(["", "Entrance, camera 2; 4 March 2024\n\n", "sep=;\n", "# a b c d e\n"]),
    blank=st.sampled_from(["", "\n", "  \n", "{0}{0}{0}\n"]),
    mark=st.sampled_from(["", "\ufeff"]),
    order=st.permutations(list(TABLE)),
    seed=st.integers(0, 9),
)
def test_any_mix_of_habits_gives_the_same_tracks(
    tmp_path_factory,
    clean,
    separator,
    decimal,
    quoting,
    ending,
    case,
    title,
    blank,
    mark,
    order,
    seed,
):
    shuffled = TABLE[order].sample(frac=1, random_state=seed).rename(columns=case)
    lines = shuffled.to_csv(index=False, sep=separator, decimal=decimal, quoting=quoting)
    lines = lines.splitlines(keepends=True)
    lines.insert(seed + 1, blank.format(separator))
    text = mark + (title + "".join(lines)).replace("\n", ending)
    assert_same(read(tmp_path_factory.getbasetemp(), text, **KNOWN), clean)


@pytest.mark.parametrize(
    "text",
    [
        TABLE.to_string(index=False),
        CLEAN.replace(",", ", "),
        "# " + CLEAN.replace(",", " \t"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        CLEAN + "# the end\n",
        CLEAN + "".join(ROWS[:9]),
        TABLE.astype(float).to_csv(),
        TABLE.assign(note='a, "b"\nc').to_csv(index=False),
        TABLE.assign(frame=(TABLE["frame"] + 1_000_000).map("{:,}".format)).to_csv(index=False),
        TABLE.assign(frame=(TABLE["frame"] + 5000).map(lambda n: f"5.{n - 5000:03d}")).to_csv(
            index=False, sep=";", decimal=","
        ),
    ],
    ids=range(11),
)
def test_other_spellings(tmp_path, clean, text):
    assert_same(read(tmp_path, text, **KNOWN), clean)


def test_compressed_text_and_parquet(tmp_path, clean):
    assert_same(read(tmp_path, gzip.compress(CLEAN.encode()), "a.csv.gz", **KNOWN), clean)
    assert_same(read(tmp_path, TABLE.to_parquet(), "a.parquet", **KNOWN), clean)
    nameless = TABLE.set_axis(list("abcd"), axis=1).to_parquet()
    assert_same(read(tmp_path, nameless, "a.parquet", columns=tuple(TABLE), **KNOWN), clean)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("".join(ROWS), ("frame", "id", "x", "y")),
        ("".join(ROWS), {"frame": 1, "id": 2, "x": "3", "y": 4}),
        ("Bild,Wer,x,Hoch\n" + "".join(ROWS), {"frame": "bild", "id": "Wer", "y": 4}),
    ],
    ids=range(3),
)
def test_columns_by_position_or_by_name(tmp_path, clean, text, columns):
    assert_same(read(tmp_path, text, columns=columns, **KNOWN), clean)


def test_a_comma_that_could_be_either_is_asked_about(tmp_path):
    text = "frame;id;x;y\n0;1;1,000;2,000\n1;1;1,500;2,000\n"
    with pytest.raises(InputError, match=r"line 2: x is '1,000'.*--decimal"):
        read(tmp_path, text, **KNOWN)
    as_comma = read(tmp_path, text, decimal="comma", **KNOWN)
    assert_same(read(tmp_path, text, decimal="point", rate=2.5, unit="mm"), as_comma)


def with_row(row):
    """At line 5, below a blank line and a comment."""
    return HEADER + ROWS[0] + "\n# checked\n" + row + "\n" + "".join(ROWS[1:])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        (bytes(range(256)) * 4, "UTF-8"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN + "9,9,1.5", f"line {len(ROWS) + 2}: 3 fields"),
        (HEADER + "0,1\n" + "".join(ROWS), "line 2: 2 fields"),
        (with_row("9,9,nan,1"), "line 5: x is 'nan'.*--skip-missing"),
        (with_row("9,9,1,-inf"), "line 5: y is '-inf'"),
        (with_row("9,9,#REF!,1"), "line 5: x is '#REF!'"),
        (with_row('9,9,"1,5",1'), "line 5: x is '1,5'"),
        (with_row("9,,1,1"), "line 5: id is an empty cell"),
        (with_row("9,NaN,1,1"), "line 5: id is 'NaN'"),
        (with_row("9.5,9,1,1"), "line 5: frame is '9.5'"),
        (with_row("0,1,3,3"), "line 5: this agent is in two places.*line 2"),
        (with_row("1700000000,9,1,1"), "line 5: frame.*limit of 23 days"),
        (with_row("9,9,1e30,1"), "line 5: this position is over 500 km"),
        ("".join(ROWS), "no header.*--columns"),
        (CLEAN.replace("id", "who"), "no column for id among 'frame', 'who'"),
        (TABLE.assign(X=1).to_csv(index=False), "columns 3 and 5 could both be x"),
        (CLEAN.replace(".", ","), "the header has 4 fields, but line 2 has 6"),
        (TABLE.assign(n="a").to_csv(index=False).replace(",a\n", ',"a\n', 1), "never closed"),
        (TABLE.assign(id=range(len(TABLE))).to_csv(), "no track has more than one row"),
    ],
    ids=lambda value: value if len(value) < 60 and isinstance(value, str) else "",
)
def test_bad_files_are_refused_with_line_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(tmp_path, text, **KNOWN)
    assert "site.csv" in str(refusal.value) and "\n" not in str(refusal.value)


def test_what_is_left_out_is_counted(tmp_path, clean):
    tracks = read(tmp_path, with_row("9,9,,1") + ROWS[3] + "3,77,0,0\n", skip_missing=True, **KNOWN)
    assert_same(tracks, clean)
    assert tracks.header.cleaning == {
        "rows with no position dropped": 1,
        "repeated rows dropped": 1,
        "one-row tracks dropped": 1,
    }


def test_limits(tmp_path, monkeypatch):
    crowd = pd.DataFrame(
        [(t, i, t / 2, i) for i in range(4097) for t in (0, 1)], columns=list(TABLE)
    )
    with pytest.raises(InputError, match="4,097 agents at once"):
        read(tmp_path, crowd, **KNOWN)
    monkeypatch.setattr(table, "MAX_ROWS", 10)
    for name, content in (("a.csv", CLEAN), ("a.parquet", TABLE.to_parquet())):
        with pytest.raises(InputError, match="rows is past the limit"):
            read(tmp_path, content, name, **KNOWN)
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="larger than the limit"):
        read(tmp_path, gzip.compress(b"0" * 2000), "bomb.csv.gz", **KNOWN)


def test_spaces_in_dates_are_not_taken_for_the_separator(tmp_path):
    rows = [f"15 Mar 2024 13:05:{s:02},p{a},{s}.5,{a}.25" for a in range(2) for s in range(9)]
    samples = read(tmp_path, "\n".join(["time,id,x,y", *rows]), unit="m").samples
    assert samples.time[8] - samples.time[0] == 8 and samples.position[-1].tolist() == [8.5, 1.25]
