"""The model file: an uncompressed zip of `model.json` and NumPy arrays, sealed with a checksum."""

import hashlib
import io
import json
import os
import zipfile
from pathlib import Path

import numpy as np

from ridgekit.errors import ModelFileError, RidgekitError
from ridgekit.linalg.backend import Array
from ridgekit.linalg.memory import size_text
from ridgekit.model.format import schema, version1
from ridgekit.model.format.assembly import model_from
from ridgekit.model.format.codecs import ArrayStore
from ridgekit.model.model import Model
from ridgekit.model.privacy import without_rows
from ridgekit.tables.atomic import replacing

VERSION = 2
LARGEST_FILE = 8 * 10**9
SEAL = b"ridgekit sha256 "
DIGEST_LENGTH = 64


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    arrays = ArrayStore()
    document = {
        "format": "ridgekit",
        "version": VERSION,
        "model": schema.MODEL.write(without_rows(model), arrays),
        "arrays": len(arrays),
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.comment = SEAL + bytes(DIGEST_LENGTH)
        # A ZipInfo has a fixed date, so that equal models give equal files.
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(document, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)
    body = content.getbuffer()[:-DIGEST_LENGTH]
    if len(body) > LARGEST_FILE:
        raise ModelFileError(
            f"the model takes {size_text(len(body))}, and a file may take {size_text(LARGEST_FILE)}"
        )
    with replacing(path) as stream:
        stream.write(body)
        stream.write(_digest(body))


def load_model(path: str | os.PathLike[str]) -> Model:
    name = repr(os.fspath(path))
    with Path(path).open("rb") as stream:
        if stream.read(2) != b"PK":
            raise ModelFileError(f"{name} is not a ridgekit model; give a file that `fit` or `save` wrote")
        if os.fstat(stream.fileno()).st_size > LARGEST_FILE + DIGEST_LENGTH:
            raise ModelFileError(f"{name} is larger than the {size_text(LARGEST_FILE)} that a model may take")
        stream.seek(0)
        content = stream.read()
    if content[-DIGEST_LENGTH:] != _digest(memoryview(content)[:-DIGEST_LENGTH]):
        raise ModelFileError(f"{name} is damaged, cut short or not a ridgekit model; copy it again, or refit")
    try:
        return _parsed(zipfile.ZipFile(io.BytesIO(content)), len(content), name)
    except ModelFileError:
        raise
    except (
        zipfile.BadZipFile,
        RidgekitError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        EOFError,
        RuntimeError,
    ) as error:
        raise ModelFileError(
            f"{name} does not hold a valid model ({type(error).__name__}); refit it"
        ) from error


def _digest(body: memoryview) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


def _parsed(archive: zipfile.ZipFile, size: int, name: str) -> Model:
    if sum(entry.file_size for entry in archive.infolist()) > size:
        raise ModelFileError(f"{name} claims to hold more than its own size; it is not a ridgekit model")
    document = json.loads(archive.read("model.json"))
    if document["version"] > VERSION:
        raise ModelFileError(
            f"{name} has format version {document['version']}, "
            f"and this ridgekit reads up to {VERSION}; upgrade ridgekit"
        )
    arrays = ArrayStore(_array(archive, f"{number}.npy") for number in range(document["arrays"]))
    tree = version1.converted(document["model"], arrays) if document["version"] == 1 else document["model"]
    return model_from(schema.MODEL.read(tree, arrays))


def _array(archive: zipfile.ZipFile, entry_name: str) -> Array:
    """Its size comes from the bytes that are there, never from what its header claims."""
    entry = io.BytesIO(archive.read(entry_name))
    np.lib.format.read_magic(entry)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(entry)
    flat = np.frombuffer(entry.getbuffer(), dtype, offset=entry.tell())
    return flat.reshape(shape, order="F" if fortran else "C")
