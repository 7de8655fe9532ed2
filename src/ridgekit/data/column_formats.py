"""What a model remembers of how its columns were written."""

from collections.abc import Mapping
from typing import Any

from ridgekit.data.encoding import Encoding
from ridgekit.data.frame_text import KnownLevels
from ridgekit.data.targets import Target


def pruned_formats(formats: Mapping[str, Any], encoding: Encoding, target: Target) -> dict[str, Any]:
    """Only the styles of the columns that the model reads. Older models also listed the cells of each."""
    if not formats:
        return {}
    wanted = {*encoding.used, *(target.names or ()), target.offset and target.offset.column}
    columns = {
        name: {key: value for key, value in record.items() if key != "levels"}
        for name, record in formats["columns"].items()
        if name in wanted
    }
    return {**formats, "columns": columns}


def reading_formats(formats: Mapping[str, Any], encoding: Encoding, target: Target) -> dict[str, Any]:
    """How to read new rows: by the remembered styles, with the model's own spelling of each level."""
    columns: dict[str, Any] = {name: {} for name in encoding.used} | formats.get("columns", {})
    columns |= {name: columns[name] | {"is_feature": True} for name in encoding.used if columns[name]}
    for category in encoding.categories:
        columns[category.name] = columns[category.name] | {
            "type": "category",
            "levels": KnownLevels(category.levels),
        }
    for name in target.names or ():
        if target.classes is not None and target.classes.dtype == object:
            classes = target.classes.tolist()
            if all(isinstance(label, str) for label in classes):
                columns[name] = columns.get(name, {}) | {"type": "category", "levels": KnownLevels(classes)}
    return {**formats, "columns": columns}
