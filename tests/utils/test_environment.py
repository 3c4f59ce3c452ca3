import os

import pytest

from paddle_facekp.utils import environment
from paddle_facekp.utils.environment import count_usable_cores, resolve_cpu_settings, run_command, run_python


@pytest.fixture(autouse=True)
def mock_linux_host(tmp_path, monkeypatch):
    """An x86 Linux machine with 16 cores, whose cgroup files are in tmp_path."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(16), raising=False)
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setattr(environment, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(environment, "_CGROUP_MEMBERSHIP", tmp_path / "membership")


def make_v1_quota(directory, quota):
    return {f"{directory}/cpu.cfs_quota_us": f"{quota}\n", f"{directory}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("", {}, 16),
        ("0::/", {"cpu.max": "max 100000\n"}, 16),
        ("0::/", {"cpu.max": "250000 100000\n"}, 2),
        ("0::/", {"cpu.max": "50000 100000\n"}, 1),
        ("0::/a/b", {"a/cpu.max": "300000 100000\n", "a/b/cpu.max": "max 100000\n"}, 3),
        ("5:memory:/docker/1\n4:cpu,cpuacct:/docker/1", make_v1_quota("cpu", 400000), 4),
        ("4:cpu,cpuacct:/job\n0::/", make_v1_quota("cpu", -1) | make_v1_quota("cpu/job", 200000), 2),
        ("4:cpu:/", make_v1_quota("cpu", -1), 16),
        ("4:cpu:/", make_v1_quota("cpu", 6400000), 16),
    ],
)
def test_cgroup_quota_limits_the_core_count(tmp_path, membership, files, expected):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert count_usable_cores() == expected


@pytest.mark.parametrize(
    ("exported", "expected"),
    [
        ({}, "16"),
        ({"OMP_NUM_THREADS": "1"}, "1"),
        ({"OMP_NUM_THREADS": "1", "PADDLE_LOCAL_SIZE": "2"}, "8"),
        ({"OMP_NUM_THREADS": "3", "PADDLE_LOCAL_SIZE": "2"}, "3"),
        ({"OMP_NUM_THREADS": "1", "PADDLE_LOCAL_SIZE": "32"}, "1"),
    ],
)
def test_launcher_processes_divide_the_cores(monkeypatch, exported, expected):
    monkeypatch.setattr(os, "environ", exported)
    assert resolve_cpu_settings()["OMP_NUM_THREADS"] == expected


@pytest.mark.parametrize(
    ("stderr", "expected"),
    [
        ("", "exit status 7"),
        ("Traceback:\nOSError: CUDA error(209)\n  [Hint: see the manual]\n", "OSError: CUDA error(209)"),
        ("terminate called\n  what():  no kernel image\nFatalError: abort\n", "what():  no kernel image"),
    ],
)
def test_subprocess_failure_reports_its_cause(stderr, expected):
    assert run_python(f"import os; os.write(2, {stderr.encode()!r}); os._exit(7)") == (False, expected)


def test_missing_program_is_a_failure(tmp_path):
    assert not run_command(str(tmp_path / "nvidia-smi"))[0]
