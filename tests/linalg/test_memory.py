import pytest

from ridgekit.linalg import memory
from ridgekit.linalg.memory import Budget


def test_sizes_are_read_as_people_write_them():
    sizes = [Budget.parse(text).bytes for text in ("2GB", "1.5 gb", "512MiB", "300M", 10**6, 2e9)]
    assert sizes == [2 * 10**9, 15 * 10**8, 2**29, 3 * 10**8, 10**6, 2 * 10**9]


@pytest.mark.parametrize(
    ("line", "limited", "limit_file", "key"),
    [
        ("0::/job/step", "job/step", "memory.max", "anon"),
        ("0::/job/step", "job", "memory.max", "anon"),
        ("0::/", "", "memory.max", "anon"),
        ("4:memory:/job/step", "memory/job", "memory.limit_in_bytes", "total_rss"),
        ("4:memory:/outside/the/container", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_the_default_budget_keeps_within_the_jobs_cgroup(
    tmp_path, monkeypatch, line, limited, limit_file, key
):
    (tmp_path / "own").write_text(f"3:cpuset:/\n{line}\n")
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / limited).mkdir(parents=True, exist_ok=True)
    (tmp_path / limited / limit_file).write_text("150000000\n")
    (tmp_path / limited / "memory.stat").write_text(f"file 7\n{key} 50000000\n")
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    assert Budget().bytes == 60_000_000
