"""An option that would have no effect is refused, and never dropped in silence."""

from pathlib import Path

import pandas as pd
import pytest

from trajsim import Run

STORED = Path(__file__).parents[1] / "stored" / "2"
LIVE = ["--data demo", "--agent mppi", "--predictor joint", "--split test"]
ROBOT = ["--traffic replay", "--sensing noise=1", "--neighbours 4", "--suite all", "--seed 1"]
FORECASTS = ["--samples 3", "--forecast-every 1"]
UNUSED = {
    "play run --png a.png": [*LIVE, *ROBOT, *FORECASTS, "--seconds 1", "--speed 2"],
    "play run --figure a.png": ["--size 640x480", "--show plans", "--follow"],
    "play court --agent none --png a.png": [*ROBOT, *FORECASTS, "--failures", "--follow"],
    "play court --agent keyboard": ["--failures"],
    "play court --predictor none --png a.png": FORECASTS,
    "play court --suite court.suite --png a.png": ["--split val"],
    "evaluate court --suite court.suite": ["--split val"],
    "evaluate court --predictor none": [*FORECASTS, "--overwrite"],
    "stress court --predictor none": FORECASTS,
    "data info court --data demo": ["--overwrite"],
    "data import dated.csv": ["--rate 5", "--time-unit s", "--unit m", "--scale 2"],
    "data import dated.csv --class car": ["--altitude-unit m", "--classes-from dated.csv"],
    "data import counted.parquet --time-unit s": ["--time-format %S"],
}


@pytest.mark.parametrize(
    ("line", "option"), [(line, option) for line in UNUSED for option in UNUSED[line]]
)
def test_it_is_refused_by_name(trajsim, tmp_path, line, option):
    Run.load(STORED / "run").save("run")
    Path("court.suite").write_bytes((STORED / "court.suite").read_bytes())
    Path("dated.csv").write_text("time,id,lat,lon\n12:00:00,1,50,8\n12:00:01,1,50,8\n")
    pd.read_csv("dated.csv").assign(time=[0, 1]).to_parquet("counted.parquet")
    before = set(tmp_path.iterdir())
    status, _, error = trajsim(f"{line} {option}")
    assert status == 2 and f"{option.split()[0]} would have no effect" in error
    assert set(tmp_path.iterdir()) == before
