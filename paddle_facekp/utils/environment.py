"""The usable CPU cores, and the environment variables that Paddle reads when it is imported."""

import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

DEVICES = ("auto", "cpu", "gpu")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_SUBPROCESS_TIMEOUT_SECONDS = 120
# A Paddle build without kernels for the GPU raises, aborts the process or returns zeros.
CONVOLUTION_PROBE = """
import paddle
paddle.set_device("{device}")
total = paddle.nn.functional.conv2d(paddle.ones([1, 1, 8, 8]), paddle.ones([1, 1, 3, 3])).sum()
assert total.item() == 324, f"a test convolution sums to {{total.item()}}, expected 324"
"""


def count_usable_cores() -> int:
    """Return the number of cores that the CPU affinity and the cgroup quotas allow this process."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min([core_count, *_read_cgroup_quotas()]))


def get_cpu_settings() -> dict[str, str]:
    """Return the recommended values of Paddle's CPU environment variables on this machine."""
    if platform.system() == "Darwin" or platform.machine().lower() not in ("x86_64", "amd64"):
        return {}  # those wheels use a single-threaded OpenBLAS
    process_count = int(os.environ.get("PADDLE_LOCAL_SIZE", 1))  # set by paddle.distributed.launch
    settings = {"OMP_NUM_THREADS": str(max(1, count_usable_cores() // process_count))}
    processor = _read_optional_text(Path("/proc/cpuinfo")) or platform.processor()
    # Paddle's MKL selects slow kernels on AMD. This value forces AVX2, which the oldest processors lack.
    if "AuthenticAMD" in processor and "avx2" in processor:
        settings["MKL_DEBUG_CPU_TYPE"] = "5"
    return settings


def resolve_cpu_settings() -> dict[str, str]:
    """Return `get_cpu_settings()` overridden by the values that the user has exported."""
    exported = dict(os.environ)
    # paddle.distributed.launch imports Paddle, which exports OMP_NUM_THREADS=1 if it was unset.
    if "PADDLE_LOCAL_SIZE" in exported and exported.get("OMP_NUM_THREADS") == "1":
        del exported["OMP_NUM_THREADS"]
    return {name: exported.get(name, value) for name, value in get_cpu_settings().items()}


def run_command(*command: str) -> tuple[bool, str]:
    """Run a program with a timeout.

    Args:
        command: The program and its arguments.

    Returns:
        True and its standard output, or False and the line of its standard error that names the cause.
    """
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_SUBPROCESS_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, getattr(error, "strerror", f"timeout after {_SUBPROCESS_TIMEOUT_SECONDS} s")
    if result.returncode == 0:
        return True, result.stdout.strip()
    lines = [line.strip() for line in result.stderr.strip().splitlines()]
    # Paddle follows its error line with hints, or after an abort with a generic signal report.
    causes = [line for line in lines if line.startswith("what():")]
    causes = causes or [line for line in lines if line.partition(": ")[0].endswith("Error")]
    return False, (causes or lines or [f"exit status {result.returncode}"])[-1]


def run_python(code: str) -> tuple[bool, str]:
    """Run `code` in a subprocess, where a crash cannot end this process. Returns as `run_command`."""
    return run_command(sys.executable, "-c", code)


def _read_cgroup_quotas() -> Iterator[int]:
    """Yield the CPU quota, in whole cores, of this process's cgroup and its ancestors (v1 and v2)."""
    for line in _read_optional_text(_CGROUP_MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        mount = _CGROUP_ROOT / "cpu" if controllers else _CGROUP_ROOT
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        path = PurePosixPath(group.lstrip("/"))
        for directory in (path, *path.parents):  # a container mounts its own group as the root
            fields = " ".join(_read_optional_text(mount / directory / name) for name in names).split()
            if len(fields) == 2 and fields[0].isdecimal():  # unlimited is "max" in v2 and -1 in v1
                yield int(fields[0]) // int(fields[1])


def _read_optional_text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
