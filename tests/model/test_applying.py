import numpy as np
import pandas as pd
import pytest
import slow

import ridgekit as rk


def test_an_error_in_a_later_file_counts_rows_from_the_first(tmp_path):
    X, y = slow.table(200, 2)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})
    model = rk.RidgeRegressor("linear").fit(frame, "y")
    frame.loc[150, "a"] = np.inf
    frame[:100].to_parquet(tmp_path / "0.parquet", index=False)
    frame[100:].to_parquet(tmp_path / "1.parquet", index=False)
    for use in (lambda: model.predict(tmp_path), lambda: model.score(tmp_path, "y")):
        with pytest.raises(rk.RidgekitError, match="row 150 "):
            use()
