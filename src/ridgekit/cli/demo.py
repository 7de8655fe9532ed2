"""A real table for the demo. Its files are read in place, as importing scikit-learn would take a second."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

COLUMNS = (
    "age,sex,bmi,blood_pressure,cholesterol,ldl,hdl,cholesterol_ratio,log_triglycerides,glucose,progression"
)


@contextmanager
def demo_table() -> Iterator[Path]:
    folder = Path(str(distribution("scikit-learn").locate_file("sklearn/datasets/data")))
    columns = [np.loadtxt(folder / name) for name in ("diabetes_data_raw.csv.gz", "diabetes_target.csv.gz")]
    with tempfile.TemporaryDirectory(prefix="ridgekit-") as temporary:
        path = Path(temporary, "diabetes.csv")
        np.savetxt(path, np.column_stack(columns), fmt="%g", delimiter=",", header=COLUMNS, comments="")
        yield path
