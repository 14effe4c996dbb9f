"""Runs each script in examples/ as a user would, and reads what it prints."""

import gzip
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"
HEADER = "MedInc,HouseAge,AveRooms,AveBedrms,Population,AveOccup,Latitude,Longitude,MedHouseVal"


def run(name, *args, status=0):
    command = [sys.executable, EXAMPLES / f"{name}.py", *args]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def numbers(pattern, text):
    return [float(found) for found in re.findall(pattern.replace("#", r"(-?[\d.]+)"), text)]


def test_train_mlp():
    output = run("train_mlp")
    losses = numbers("loss #", output)
    assert losses[-1] < losses[0] / 10
    assert numbers("accuracy #", output)[0] > 0.98
    assert numbers("hits=#", output)[0] >= 5000
    assert numbers("later steps #", output)[0] > 0


@pytest.fixture
def housing():
    """A linear law with noise of variance 0.25, in a number of rows that leaves a ragged batch."""
    rng = np.random.default_rng(0)
    standard = rng.normal(size=(5030, 8))
    prices = standard @ rng.uniform(-0.5, 0.5, 8) + 1 + rng.normal(0, 0.5, len(standard))
    table = np.c_[standard * np.arange(1, 9) + 30, prices]
    return [HEADER, *(",".join(map(str, row)) for row in table)]


def test_california_housing(housing, tmp_path):
    (tmp_path / "plain.csv.gz").write_bytes(gzip.compress("\n".join(housing).encode()))
    output = run("california_housing", "--csv", tmp_path / "plain.csv.gz")
    for last in ("GradientDescent step 900", "Adam step 900", "Batches epoch 10"):
        assert numbers(f"{last} MSE #", output) == [pytest.approx(0.25, abs=0.02)]

    (tmp_path / "windows.csv").write_bytes("\r\n".join(housing).encode("utf-8-sig"))
    assert run("california_housing", "--csv", tmp_path / "windows.csv") == output


def test_california_housing_names_a_missing_column(housing, tmp_path):
    (tmp_path / "renamed.csv").write_text("\n".join(housing).replace("Latitude", "Lat"))
    assert "['Latitude']" in run("california_housing", "--csv", tmp_path / "renamed.csv", status=1)


def test_dataflow():
    output = run("dataflow")
    assert "Mul(b, b)" in output
    assert "scalars: 39.0" in output
    assert "vectors: [11. 15.  6.]" in output


def test_eager_regression(tmp_path):
    output = run("eager_regression", "--plot", tmp_path / "fit.png")
    assert numbers("y = # x", output) == pytest.approx([2, 2], abs=0.1)
    assert numbers(r"\+ #;", output) == pytest.approx([10, 10], abs=0.1)
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_normal_equation():
    (fitted,) = re.findall("fitted (.*)", run("normal_equation"))
    assert numbers("#", fitted) == pytest.approx([3, -2, 0.5, 4], abs=0.02)


def test_per_sample_regression(tmp_path):
    output = run("per_sample_regression", "--plot", tmp_path / "fit.png")
    assert numbers("y = # x", output) + numbers(r"\+ #;", output) == pytest.approx([2, 10], abs=0.1)
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_char_rnn():
    output = run("char_rnn")
    losses = numbers("loss #", output)
    assert losses[-1] < losses[0] / 8
    assert "slithy toves did gyre and gimble in the wabe" in output


def test_pinn():
    assert numbers("largest error #", run("pinn"))[0] < 0.03
