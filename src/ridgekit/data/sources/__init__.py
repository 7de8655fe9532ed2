"""Where rows live: in memory, in files or on Dask. Solvers see them a block at a time."""
