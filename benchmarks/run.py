"""Times ridgekit beside its peers in one run, and prints ratios.

Usage: python benchmarks/run.py [WORD ...]. A job runs if its name holds every word; with no words, all do.
"""

import os
import platform
import sys
import warnings

import commands
import interfaces
import kernels
import large
import linear
import losses
from harness import JOBS
from threadpoolctl import threadpool_info

SUITES = (linear, kernels, losses, large, commands, interfaces)


def main() -> None:
    warnings.simplefilter("ignore")
    blas = next(library for library in threadpool_info() if library["user_api"] == "blas")
    print(
        f"{os.cpu_count()} cores, Python {platform.python_version()}, BLAS kernel {blas.get('architecture')}"
    )
    for name, job in JOBS.items():
        if all(word in name for word in sys.argv[1:]):
            print(f"{name}: {job()}", flush=True)


if __name__ == "__main__":
    main()
