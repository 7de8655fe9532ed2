import numpy as np
import pandas as pd
import pytest

import ridgekit as rk


@pytest.fixture(scope="session")
def sales():
    """Every kind of column, with known effects. Row 17 is wrong, and row 3 has no target."""
    random, rows = np.random.default_rng(0), 600
    frame = pd.DataFrame(
        {
            "price": random.normal(size=rows),
            "region": random.choice(["north", "south", None], rows),
            "shop": random.permutation([f"shop {k % 150}" for k in range(rows)]),
            "day": pd.date_range("2020-01-01", periods=rows, freq="2D"),
        }
    )
    season = 2 * np.sin(2 * np.pi * frame.day.dt.day_of_year / 365.25)
    frame["sold"] = 3 * frame.price + 4 * (frame.region == "south") + season + 0.1 * random.normal(size=rows)
    frame.loc[17, "sold"] += 9
    frame.loc[3, "sold"] = frame.loc[5, "price"] = np.nan
    return frame


@pytest.fixture(scope="session")
def regressor(sales):
    return rk.RidgeRegressor("linear").fit(sales, "sold")


@pytest.fixture(scope="session")
def classify():
    def fit(classes, features=2):
        random = np.random.default_rng(1)
        y = np.arange(max(300, 8 * classes)) % classes
        X = 2 * random.normal(size=(classes, features))[y] + random.normal(size=(len(y), features))
        return rk.RidgeClassifier("linear").fit(X, y), X, y

    return fit


@pytest.fixture(scope="session")
def hostile():
    """A classifier whose every name is markup, mathtext, very long or not Latin."""
    random, script = np.random.default_rng(2), "<script>document.title='ran'</script>"
    names = [script, '"><img src=x onerror="document.title=\'ran\'">', r"$\nope^$", "温度\u202e\0", "W" * 300]
    frame = pd.DataFrame(random.normal(size=(200, len(names))), columns=names)
    frame["{{ 7*7 }}"] = random.choice([r"$\a$", "</svg>"], 200)
    classes = np.array(["_first", r"$\b$", script + "x" * 200])
    frame["</title>" + script] = classes[np.digitize(frame[names].sum(axis=1), [-1, 1])]
    return rk.RidgeClassifier("linear").fit(frame, "</title>" + script)
