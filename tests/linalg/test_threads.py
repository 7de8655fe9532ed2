from concurrent.futures import ThreadPoolExecutor

import slow
from threadpoolctl import threadpool_info

import ridgekit as rk
from ridgekit.linalg.memory import Budget


def test_overlapping_fits_leave_blas_as_they_found_it():
    X, y = slow.table(30_000, 8)
    alone = rk.RidgeRegressor("linear").fit(X, y).alpha_
    before = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        alphas = list(
            pool.map(
                lambda jobs: rk.RidgeRegressor("linear", n_jobs=jobs).fit(X, y).alpha_, [1, 2, None, -1] * 2
            )
        )
    assert [library["num_threads"] for library in threadpool_info()] == before
    assert set(alphas) == {alone}


def test_sizes_are_read_as_people_write_them():
    sizes = [Budget.parse(text).bytes for text in ("2GB", "1.5 gb", "512MiB", "300M", 10**6, 2e9)]
    assert sizes == [2 * 10**9, 15 * 10**8, 2**29, 3 * 10**8, 10**6, 2 * 10**9]
