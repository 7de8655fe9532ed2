"""Table files as people save them, read into typed polars frames. `table.py` is the way in.

Each file is a part of the table, and yields blocks of cells. `tallies.py` counts what the cells of each
column look like, `inference.py` turns those counts into a format or a refusal, and `converting.py`
applies it.
"""
