"""One row of a pandas table takes short cuts, which must not change what it means."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ridgekit as rk
from ridgekit.data import frames
from ridgekit.data.frame_text import KnownLevels
from ridgekit.linalg.backend import dense

ODD_TEXTS = ["red car", " red car", "RED  CAR", "green van", "NA", "none", "", None, "été 東京", "1"]


def table(rows):
    random = np.random.default_rng(0)
    words = ["red", "blue", "old", "car", "van", "fast", "été"]
    return pd.DataFrame(
        {
            "number": random.normal(size=rows).astype(np.float32),
            "count": pd.array(random.integers(9, size=rows), "Int64"),
            "truth": random.random(rows) > 0.5,
            "kind": random.choice(["red car", "blue van", None], rows),
            "objects": pd.Series(random.choice(["red car", "none"], rows), dtype=object),
            "code": pd.Categorical(random.choice([1.0, 2.5, np.nan], rows)),
            "rank": pd.Categorical(random.integers(3, size=rows)),
            "when": pd.date_range("2024", periods=rows),
            "text": [" ".join(random.choice(words, 4)) for _ in range(rows)],
        }
    )


@pytest.mark.parametrize("left_out", [[], ["text"]])
def test_each_row_alone_is_encoded_as_by_the_long_way(left_out, monkeypatch):
    train, new = table(200).drop(columns=left_out), table(len(ODD_TEXTS))
    model = rk.RidgeRegressor("linear", alpha=1).fit(train, np.arange(200.0) % 7).model_
    new = new.assign(kind=ODD_TEXTS, objects=pd.Series(ODD_TEXTS, dtype=object), text=ODD_TEXTS)
    new.loc[0, ["number", "count"]] = None
    alone = [model.encoded(new[row : row + 1]) for row in range(len(new))]
    monkeypatch.setattr(KnownLevels, "need_no_typing", lambda *_: False)
    monkeypatch.setattr(frames, "COPIED_ROWS", 0)
    monkeypatch.setattr(frames, "TEXT_TYPES", {})
    together = model.encoded(new)
    assert len(model.encoding.texts) == 1 - len(left_out)
    assert_allclose(np.vstack([dense(row.X) for row in alone]), dense(together.X))
    assert sum((row.novelties for row in alone[1:]), alone[0].novelties) == together.novelties
