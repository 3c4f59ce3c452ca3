"""Checks of the installation. Each library is tested in a subprocess, since a broken one may crash."""

import os
import platform
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from importlib import metadata
from typing import Literal, NamedTuple

from .utils.environment import (
    CONVOLUTION_PROBE,
    count_usable_cores,
    get_cpu_settings,
    resolve_cpu_settings,
    run_command,
    run_python,
)

Version = tuple[int, ...]
Wheels = dict[str, str]  # version by distribution name

_PADDLE_WHEELS = ("paddlepaddle", "paddlepaddle-gpu")
_OPENCV_WHEELS = (
    "opencv-python",
    "opencv-python-headless",
    "opencv-contrib-python",
    "opencv-contrib-python-headless",
)
_ONNX_RUNTIME_WHEELS = ("onnxruntime", "onnxruntime-gpu")
# Paddle 3's package indexes by preference: the driver's minimum CUDA version, and the GPU's maximum
# major compute capability.
_CUDA_BUILDS = {"cu126": ((12, 4), 9), "cu129": ((12, 9), 12), "cu118": ((11, 0), 8)}
_PREDICTION_PROBE = """
from paddle_facekp import Predictor
from paddle_facekp.images import sample_photo
assert len(Predictor(device="cpu")(sample_photo())), "no face found in the sample photo"
"""


class CheckResult(NamedTuple):
    status: Literal["ok", "note", "fault"]
    topic: str
    text: str
    remedy: str = ""  # a shell command where one exists


class Gpu(NamedTuple):
    name: str
    cuda_version: Version  # the newest that the driver supports
    compute_capability: Version  # empty if the driver is too old to report it


def check_installation() -> Iterator[CheckResult]:
    """Yield the result of each check as it finishes."""
    yield CheckResult("ok", "Python", f"{platform.python_version()} at {sys.executable}")
    libraries = [
        _check_opencv(),
        _check_library("ONNX Runtime", "onnxruntime", _ONNX_RUNTIME_WHEELS, "onnxruntime"),
    ]
    yield from libraries
    if all(result.status == "ok" for result in libraries):
        succeeded, cause = run_python(_PREDICTION_PROBE)
        if succeeded:
            yield CheckResult("ok", "Prediction", "the bundled model finds the sample face")
        else:
            yield CheckResult("fault", "Prediction", cause, "reinstall paddle_facekp, as its README shows")
    yield from _check_paddle()
    yield from _check_cpu()


def _check_opencv() -> CheckResult:
    has_display = sys.platform != "linux" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
    requirement = '"opencv-python<5"' if has_display else '"opencv-python-headless<5"'
    result = _check_library("OpenCV", "cv2", _OPENCV_WHEELS, requirement)
    wheels = _find_wheels(_OPENCV_WHEELS)
    if result.status == "ok" and any(_parse_version(version) >= (5,) for version in wheels.values()):
        remedy = _format_install_command(requirement, wheels)
        return CheckResult("fault", "OpenCV", f"{result.text} has no Haar cascades", remedy)
    return result


def _check_library(topic: str, module: str, wheel_names: tuple[str, ...], requirement: str) -> CheckResult:
    wheels = _find_wheels(wheel_names)
    remedy = _format_install_command(requirement, wheels)
    if len(wheels) > 1:
        return CheckResult("fault", topic, f"{_format_wheels(wheels)} overwrite each other", remedy)
    succeeded, output = run_python(f"import {module}; print({module}.__version__)")
    if not succeeded:
        return CheckResult("fault", topic, f"import fails: {output}", remedy)
    return CheckResult("ok", topic, _format_wheels(wheels) or output)


def _check_paddle() -> Iterator[CheckResult]:
    wheels, gpu = _find_wheels(_PADDLE_WHEELS), _query_gpu()
    gpu_requirement = _get_gpu_requirement(gpu) if gpu else None
    remedy = _format_install_command(gpu_requirement or "paddlepaddle setuptools", wheels)
    label = _format_wheels(wheels)
    if not wheels:
        yield CheckResult("note", "Paddle", "not installed; training, export and inspect need it", remedy)
        return
    if len(wheels) > 1:
        yield CheckResult("fault", "Paddle", f"{label} overwrite each other", remedy)
        return
    succeeded, cause = run_python(CONVOLUTION_PROBE.format(device="cpu"))
    version = _parse_version(*wheels.values())
    if (0, 0, 0) < version < (2, 6, 2):  # builds from source report 0.0.0
        yield CheckResult("fault", "Paddle", f"{label} is older than 2.6.2", remedy)
    elif version[0] == 2 and _parse_version(_find_wheels(("numpy",)).get("numpy", "")) >= (2,):
        text = f"{label} cannot export with NumPy 2"
        yield CheckResult("fault", "Paddle", text, _format_install_command('"numpy<2"'))
    elif not succeeded:
        fix = _format_install_command("setuptools") if "'setuptools'" in cause else remedy
        yield CheckResult("fault", "Paddle", f"{label} does not run: {cause}", fix)
    else:
        yield CheckResult("ok", "Paddle", label)
    if succeeded:
        yield _check_gpu(gpu, wheels, remedy if gpu_requirement else "update the NVIDIA driver")


def _check_gpu(gpu: Gpu | None, wheels: Wheels, remedy: str) -> CheckResult:
    if gpu is None:
        return CheckResult("note", "GPU", "nvidia-smi reports none, so everything runs on the CPU")
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        remedy = _format_unset_command("CUDA_VISIBLE_DEVICES")
        return CheckResult("note", "GPU", "hidden by CUDA_VISIBLE_DEVICES", remedy)
    label = f"{gpu.name} (driver for CUDA {'.'.join(map(str, gpu.cuda_version))})"
    if "paddlepaddle-gpu" not in wheels:
        return CheckResult("fault", "GPU", f"{label} is unused: this Paddle is a CPU build", remedy)
    succeeded, cause = run_python(CONVOLUTION_PROBE.format(device="gpu"))
    if succeeded:
        return CheckResult("ok", "GPU", label)
    text = f"{label} fails a test convolution: {cause}"
    if _parse_version(wheels["paddlepaddle-gpu"])[0] == 2:
        text += "; Paddle 2 from PyPI needs a system CUDA 11 and cuDNN 8, whereas Paddle 3 installs its own"
    return CheckResult("fault", "GPU", text, remedy)


def _check_cpu() -> Iterator[CheckResult]:
    settings = resolve_cpu_settings()
    assignments = " ".join(f"{name}={value}" for name, value in settings.items()) or "its defaults"
    yield CheckResult("ok", "CPU", f"{count_usable_cores()} cores; Paddle loads with {assignments}")
    for name, recommended in get_cpu_settings().items():
        if settings[name] != recommended:
            text = f"your {name} overrides the recommended value {recommended}"
            yield CheckResult("note", "CPU", text, _format_unset_command(name))


def _query_gpu() -> Gpu | None:
    succeeded, summary = run_command("nvidia-smi")
    match = re.search(r"CUDA Version: *([\d.]+)", summary) if succeeded else None
    if not match:
        return None
    succeeded, rows = run_command("nvidia-smi", "--query-gpu=name,compute_cap", "--format=csv,noheader")
    name, _, capability = (rows if succeeded else "NVIDIA GPU,").partition("\n")[0].rpartition(",")
    return Gpu(name, _parse_version(match[1]), _parse_version(capability))


def _get_gpu_requirement(gpu: Gpu) -> str | None:
    for build, (min_cuda_version, max_capability) in _CUDA_BUILDS.items():
        if gpu.cuda_version >= min_cuda_version and gpu.compute_capability[:1] <= (max_capability,):
            return f'"paddlepaddle-gpu>=3.2" -i https://www.paddlepaddle.org.cn/packages/stable/{build}/'
    return None


def _find_wheels(names: tuple[str, ...]) -> Wheels:
    return {name: wheel.version for name in names for wheel in metadata.distributions(name=name)}


def _format_install_command(requirement: str, replaced: Wheels | None = None) -> str:
    # Conflicting wheels share their files, so uninstalling only one of them breaks the other.
    pip = (subprocess.list2cmdline if os.name == "nt" else shlex.join)([sys.executable, "-m", "pip"])
    return (
        f"{pip} uninstall -y {' '.join(replaced)} && " if replaced else ""
    ) + f"{pip} install {requirement}"


def _format_unset_command(name: str) -> str:
    return f"set {name}=" if os.name == "nt" else f"unset {name}"


def _format_wheels(wheels: Wheels) -> str:
    return " and ".join(f"{name} {version}" for name, version in wheels.items())


def _parse_version(version: str) -> Version:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))
