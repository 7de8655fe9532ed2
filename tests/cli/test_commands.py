import io
import json
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import slow
from numpy.testing import assert_allclose
from shared_data import shared

import ridgekit as rk
from ridgekit.cli import run

COMMAND = [sys.executable, "-m", "ridgekit"]


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out))


@pytest.fixture
def ridgekit(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(line, *more):
        status = run([*line.split(), *map(str, more)])
        return Result(status, *capfd.readouterr())

    return call


@pytest.fixture
def houses(tmp_path):
    X, y = slow.table(90, 2, noise=0.2)
    frame = pd.DataFrame({"area": X[:, 0], "age": X[:, 1], "zone": ["007", "012", "x"] * 30, "price": y})
    frame.to_csv(tmp_path / "houses.csv", index=False)
    return frame


def test_fit_predict_score_and_show_agree_with_python(ridgekit, houses):
    expected = rk.RidgeRegressor("linear").fit(houses, "price")
    fitted = json.loads(ridgekit("fit houses.csv --target PRICE --basis linear -o m --json").out)
    assert (fitted["task"], fitted["rows"], fitted["basis"]) == ("regression", 90, "linear")
    assert fitted["features"] == ["area", "age", "zone"]
    assert (fitted["alpha"], fitted["cv_error"]) == pytest.approx((expected.alpha_, expected.cv_error_))
    table = ridgekit("predict m houses.csv --interval 0.8").table
    assert list(table) == [*houses, "prediction", "lower", "upper"]
    assert_allclose(table.iloc[:, -3:].T, [expected.predict(houses), *expected.predict_interval(houses, 0.8)])
    assert json.loads(ridgekit("score m houses.csv --json").out)["r2"] == pytest.approx(
        expected.score(houses, "price")
    )
    assert "RMSE" in ridgekit("score m houses.csv").out
    shown = json.loads(ridgekit("show m --json --coefficients").out)
    assert_allclose(list(shown["coefficients"].values()), expected.coef_)
    assert ridgekit("show m").out.startswith(expected.summary())


@pytest.mark.parametrize("from_python", [False, True])
def test_one_new_row_is_read_by_the_models_types(ridgekit, houses, tmp_path, from_python):
    expected = rk.RidgeRegressor("linear").fit(houses, "price")
    expected.save("m") if from_python else ridgekit("fit houses.csv -t price --basis linear -o m")
    (tmp_path / "new.csv").write_text("Zone;age;area\n007;;1,5\n")
    row = pd.DataFrame({"zone": ["007"], "age": [np.nan], "area": [1.5]})
    assert_allclose(ridgekit("predict m new.csv").table.prediction, expected.predict(row))
    (tmp_path / "new.csv").write_text("zone,age,area\n=cmd(),-1,1\n")
    result = ridgekit("predict m new.csv")
    assert "unseen" in result.err
    assert result.out.splitlines()[1].startswith("'=cmd(),-1,1,")


@pytest.mark.parametrize("extension", ["csv", "parquet", "xlsx"])
def test_predictions_go_to_a_file_that_can_be_read_again(ridgekit, houses, extension):
    ridgekit("fit houses.csv -t price --basis linear -o m")
    assert ridgekit(f"predict m houses.csv -o out.{extension}").out == ""
    again = ridgekit(f"predict m out.{extension}").table
    assert_allclose(again.prediction, again.prediction_input, atol=1e-12)


@pytest.mark.parametrize(
    ("values", "task"),
    [(["no", "yes"], "classification"), ([0, 1], "classification"), ([1, 2, 3], "regression")],
)
def test_the_target_decides_the_task(ridgekit, houses, values, task):
    houses.assign(price=np.resize(values, 90)).to_csv("t.csv", index=False)
    assert ridgekit("fit t.csv -t price --basis linear -o m").out.lower().startswith(task)
    added = list(ridgekit("predict m t.csv").table)[4:]
    assert added == ["prediction", *(f"probability_{value}" for value in values if task == "classification")]


def test_options_reach_the_fit(ridgekit, houses):
    houses.assign(w=np.arange(90) % 3, g=np.arange(90) // 9, t=np.arange(90), y2=houses.age * 2).to_csv(
        "t.csv", index=False
    )

    def fitted(options):
        return json.loads(ridgekit(f"fit t.csv --json --basis linear --target price {options}").out)

    assert fitted("--features area,age --weight w")["rows"] == 60
    assert fitted("--drop zone --drop w,t,y2 --group g")["validation"] == "leave-one-group-out"
    assert fitted("--features area --time t --cv 3")["validation"] == "3 folds forward in time"
    assert fitted("--features area --alpha 2,900 --loss quantile:0.8")["alpha"] == 2
    assert fitted("y2 --features area -o m")["target"] == ["price", "y2"]
    assert list(ridgekit("predict m t.csv").table)[-2:] == ["prediction_price", "prediction_y2"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit nowhere.csv -t price -o kept", "nowhere.csv"),
        ("fit houses.csv -t prise -o kept", "did you mean 'price'"),
        ("fit empty.csv -t price -o kept", "empty"),
        ("fit header.csv -t price -o kept", "no rows"),
        ("fit houses.csv -o kept", "--target"),
        ("fit houses.csv -t price --alpha much -o kept", "--alpha"),
        ("fit houses.csv -t price --drop price -o kept", "both"),
        ("fit houses.csv -t price -o houses.csv", "also an input"),
        ("fit houses.csv -t price -o no/where", "no folder"),
        ("fit houses.csv -t price -o kept --report kept", "another output"),
        ("fit houses.csv -t zone --task regression -o kept", "where a number"),
        ("predict damaged houses.csv -o kept.csv", "damaged"),
        ("predict houses.csv m -o kept.csv", "not a ridgekit model"),
        ("predict nowhere houses.csv -o kept.csv", "No such file"),
        ("predict m short.csv -o kept.csv", "'age'"),
        ("predict m houses.csv --interval 90 -o kept.csv", "between 0 and 1"),
        ("predict m houses.csv -o ./houses.csv", "also an input"),
        ("score m short.csv", "no column"),
        ("show damaged", "damaged"),
        ("frobnicate", "No such command"),
    ],
)
def test_a_mistake_is_one_line_and_destroys_nothing(ridgekit, houses, tmp_path, line, cause):
    ridgekit("fit houses.csv -t price --basis linear -o m")
    files = {
        "empty.csv": b"",
        "header.csv": b"area,price\n",
        "short.csv": b"area,zone\n1,x\n",
        "kept": b"old",
        "kept.csv": b"old",
    }
    for name, content in (files | {"damaged": (tmp_path / "m").read_bytes()[:-9]}).items():
        (tmp_path / name).write_bytes(content)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = ridgekit(line)
    assert result.status != 0
    assert (result.out, result.err.count("\n")) == ("", 1)
    assert cause in result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_names_cannot_steer_the_terminal(ridgekit, houses):
    houses.rename(columns={"area": "\x1b[31m[bold]area"}).to_csv("t.csv", index=False)
    out = ridgekit("fit t.csv -t price --basis linear").out
    assert "\x1b" not in out
    assert "[bold]area" in out


def test_demo(ridgekit):
    assert "against 77.1 for predicting the mean" in ridgekit("demo").out


def test_help_imports_nothing_heavy_and_fit_no_scikit_learn(houses, tmp_path):
    script = (
        "import sys; from ridgekit.cli import run; run(sys.argv[2:]); assert sys.argv[1] not in sys.modules"
    )
    for module, arguments in [
        ("numpy", ["--help"]),
        ("sklearn", ["fit", tmp_path / "houses.csv", "-t", "price"]),
    ]:
        subprocess.run([sys.executable, "-c", script, module, *arguments], check=True, capture_output=True)


def test_standard_input_and_a_closed_pipe(ridgekit, houses):
    ridgekit("fit houses.csv -t price --basis linear -o m")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "predict", "m", "-"], **pipes) as process:
        process.stdin.write(pd.concat([houses] * 200).to_csv(index=False).encode())
        process.stdin.close()
        assert process.stdout.readline().endswith(b"prediction\n")
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (141, b"")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_being_stopped_while_writing_is_quiet_and_leaves_the_old_file(ridgekit, houses, tmp_path, stop):
    ridgekit("fit houses.csv -t price --basis kernel -o m")
    pd.concat([houses] * 20_000).to_parquet("many.parquet")
    (tmp_path / "out.csv").write_text("old")
    with subprocess.Popen(
        [*COMMAND, "predict", "m", "many.parquet", "-o", "out.csv"], stderr=subprocess.PIPE
    ) as process:
        while not any(path.stat().st_size for path in tmp_path.glob(".out.csv.*")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(stop)
        assert process.wait() != 0
        assert process.stderr.read() == b""
    assert (tmp_path / "out.csv").read_text() == "old"
    assert stop == signal.SIGKILL or not list(tmp_path.glob(".out.csv.*"))


@pytest.mark.parametrize(
    ("name", "target", "most"), [("concrete", "strength", 5.0**2), ("penguins", "species", 0.03)]
)
def test_real_tables(ridgekit, name, target, most):
    path = shared(f"tables/{name}.csv")
    fitted = json.loads(ridgekit(f"fit -t {target} -o m --json", path).out)
    assert fitted["cv_error"] < most
    assert len(ridgekit("predict m", path).table) == fitted["rows"]


@pytest.mark.parametrize(
    ("name", "options", "rows", "share"),
    [
        ("synchronous_machine.csv", "-t If --drop dIf", 557, 0.2),
        ("GLB.Ts+dSST.csv", "-t J-D --features Year", 143, 0.15),
        ("Auto.data", "-t mpg --drop name", 397, 0.15),
        ("Advertising.csv", "-t Sales", 200, 0.02),
        ("AirQualityUCI.csv", "-t CO(GT) --na -200 --basis linear", 7674, 0.12),
    ],
)
def test_files_as_people_saved_them(ridgekit, name, options, rows, share):
    fitted = json.loads(ridgekit(f"fit {options} -o m --json", shared(f"as-saved/{name}")).out)
    assert fitted["rows"] == rows
    assert fitted["cv_error"] < share * fitted["baseline_error"]
    assert ridgekit("predict m", shared(f"as-saved/{name}")).table.prediction.notna().all()


@pytest.mark.parametrize("loss", ["quantile=0.9", "quantile0.9", "quantile:0.1,0.9", "quantile:0,9"])
def test_a_misspelt_quantile_is_not_taken_for_the_median(ridgekit, houses, loss):
    result = ridgekit("fit houses.csv --target price --basis linear --loss", loss)
    assert result.status == 1 and "quantile:0.9" in result.err


@pytest.mark.parametrize("option", ["--na -200", "--category age"])
def test_a_cluster_does_not_ignore_reading_options(ridgekit, houses, option):
    houses.to_parquet("houses.parquet")
    result = ridgekit(f"fit houses.parquet --target price --scheduler unused {option}")
    assert result.status == 1 and "--na or --category" in result.err


def test_score_names_classes_unseen_in_training(ridgekit, houses):
    houses[houses.zone != "x"].to_csv("some.csv", index=False)
    ridgekit("fit some.csv --target zone --basis linear -o m")
    result = ridgekit("score m houses.csv --json")
    assert json.loads(result.out)["rows_of_unseen_classes"] == 30
    assert "30 rows of a class unseen" in result.err


def test_predict_echoes_each_cell_and_defuses_only_formulas(ridgekit, houses, monkeypatch):
    monkeypatch.setattr("ridgekit.tables.reading.delimited.BLOCK_CHARACTERS", 500)
    ridgekit("fit houses.csv --target price --basis linear -o m")
    cells = pd.read_csv("houses.csv", dtype=str)
    cells.loc[80, ["age", "price"]] = "=gap", "=1+1"
    cells.to_csv("new.csv", index=False)
    written = pd.read_csv(io.StringIO(ridgekit("predict m new.csv --na =gap").out), dtype=str)
    houses.loc[80, "age"], cells.loc[80, ["age", "price"]] = np.nan, ("'=gap", "'=1+1")
    assert_allclose(written.pop("prediction").astype(float), rk.load("m").predict(houses))
    assert written.equals(cells)


@pytest.mark.parametrize("output", ["out.csv", "out.tsv", None])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_lines_that_are_repeated_whole_equal_those_written_cell_by_cell(
    ridgekit, houses, monkeypatch, output, ending
):
    monkeypatch.setattr("ridgekit.tables.reading.delimited.BLOCK_CHARACTERS", 500)
    ridgekit("fit houses.csv --target price --basis linear -o m")
    notes = ["5%b", "", "x"] * len(houses)
    houses.assign(note=[*notes[: len(houses) - 1], "=1+1"]).to_csv(
        "new.csv", index=False, lineterminator=ending
    )

    def written():
        result = ridgekit("predict m new.csv --interval 0.9" + (f" -o {output}" if output else ""))
        return Path(output).read_text() if output else result.out

    whole = written()
    monkeypatch.setattr("ridgekit.tables.reading.delimited.TextPart.is_plain", lambda *_: False)
    assert whole == written() and whole.count("\n") == len(houses) + 1
