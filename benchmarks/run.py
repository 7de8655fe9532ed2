"""Times ridgekit beside its peers in one run, and prints ratios.

Usage: python benchmarks/run.py SUITE [WORD ...]. A job runs if its name holds every word.
"""

import argparse
import os
import platform
import warnings
from importlib import import_module

from harness import JOBS
from threadpoolctl import threadpool_info

SUITES = (
    "linear",
    "kernels",
    "losses",
    "glms",
    "additive",
    "explanations",
    "large",
    "commands",
    "interfaces",
    "features",
    "options",
    "growth",
    "gpu",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("words", nargs="*")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    import_module(arguments.suite)
    blas = next(library for library in threadpool_info() if library["user_api"] == "blas")
    print(
        f"{os.cpu_count()} cores, Python {platform.python_version()}, BLAS kernel {blas.get('architecture')}"
    )
    for name, job in JOBS.items():
        if job.func.__module__ == arguments.suite and all(word in name for word in arguments.words):
            print(f"{name}: {job()}", flush=True)


if __name__ == "__main__":
    main()
