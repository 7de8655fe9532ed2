"""Writing a model as an ONNX graph or an SQL query."""

import os
from importlib.util import find_spec
from pathlib import Path

from ridgekit.errors import RidgekitError
from ridgekit.model.model import Model
from ridgekit.model.privacy import centres_held
from ridgekit.tables.atomic import replacing


def export_model(model: Model, path: str | os.PathLike[str], allow_rows: bool = False) -> None:
    """The extension says which. A failure leaves an earlier file whole."""
    extension = Path(path).suffix.lower()
    if extension == ".sql":
        from ridgekit.model.export.sql import query

        content = query(model).encode()
    elif extension == ".onnx":
        if find_spec("onnx") is None:
            raise RidgekitError("exporting to ONNX needs the onnx package; install ridgekit[onnx]")
        from ridgekit.model.export.onnx_model import serialised

        content = serialised(model)
    else:
        raise RidgekitError(f"a model is exported as .onnx or .sql, but the name is {Path(path).name!r}")
    if not allow_rows and centres_held(model):
        raise RidgekitError(
            "this model holds training rows as a kernel's centres; fit it with private=True (--private), "
            "or export it with allow_rows=True (--allow-rows)"
        )
    with replacing(path) as stream:
        stream.write(content)
