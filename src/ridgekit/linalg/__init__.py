"""Array libraries, threads, memory, moments and spectra: numerics that know nothing of tables or models."""
