import pytest

from ridgekit.tables.reading import delimited
from ridgekit.tables.reading.options import ReadOptions
from ridgekit.tables.reading.table import open_table


@pytest.fixture
def table_of(tmp_path):
    """Opens text or bytes as a file."""

    def opened(content, name="table.csv", formats=None, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(path, ReadOptions(**options), formats)

    return opened


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 300)
