import pytest
from click.testing import CliRunner

from paddle_facekp import diagnosis
from paddle_facekp.cli import facekp

HEALTHY = {"paddlepaddle": "3.3.1", "opencv-python": "4.10.0.84", "onnxruntime": "1.20.0", "numpy": "2.1.0"}
GPU_WHEEL = {"paddlepaddle": None, "paddlepaddle-gpu": "3.2.0"}
PYPI_GPU_WHEEL = {"paddlepaddle": None, "paddlepaddle-gpu": "2.6.2", "numpy": "1.26.4"}
H100 = "12.4", "NVIDIA H100 80GB HBM3, 9.0"


@pytest.fixture
def run_doctor(monkeypatch):
    """Run the command on a mocked machine.

    A wheel whose version is None is absent. `gpu` is the driver's CUDA version and nvidia-smi's CSV row.
    `failure` is a substring of the Python code that fails, and its error message.
    """

    def run(wheels=(), gpu=None, failure=None):
        installed = {name: version for name, version in (HEALTHY | dict(wheels)).items() if version}

        def run_nvidia_smi(program, *arguments):
            if gpu is None or (arguments and gpu[1] is None):
                return False, "error"
            return True, gpu[1] if arguments else f"| NVIDIA-SMI 550.54  CUDA Version: {gpu[0]}   |"

        def run_python(code):
            return (False, failure[1]) if failure and failure[0] in code else (True, "")

        monkeypatch.setattr(
            diagnosis, "_find_wheels", lambda names: {n: installed[n] for n in names if n in installed}
        )
        monkeypatch.setattr(diagnosis, "run_command", run_nvidia_smi)
        monkeypatch.setattr(diagnosis, "run_python", run_python)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        result = CliRunner().invoke(facekp, ["doctor"], catch_exceptions=False)
        return result.exit_code, result.output

    return run


@pytest.mark.parametrize(
    ("machine", "expected_status", "expected_text"),
    [
        ({}, 0, "runs on the CPU"),
        ({"wheels": {"paddlepaddle": None}}, 0, "pip install paddlepaddle setuptools\n"),
        ({"wheels": GPU_WHEEL, "gpu": H100}, 0, "NVIDIA H100"),
        ({"wheels": {"paddlepaddle-gpu": "3.2.0"}}, 1, "uninstall -y paddlepaddle paddlepaddle-gpu &&"),
        ({"gpu": ("13.0", "Tesla V100, 7.0")}, 1, "stable/cu126/"),
        ({"gpu": ("12.9", "RTX 5090, 12.0")}, 1, "stable/cu129/"),
        ({"gpu": ("11.2", None)}, 1, "stable/cu118/"),
        ({"gpu": ("12.0", H100[1])}, 1, "update the NVIDIA driver"),
        ({"wheels": {"paddlepaddle": "2.4.2"}}, 1, "older than 2.6.2"),
        ({"wheels": {"paddlepaddle": "2.6.2"}}, 1, 'install "numpy<2"'),
        ({"wheels": {"opencv-contrib-python": "4.8.0"}}, 1, "-y opencv-python opencv-contrib-python &&"),
        ({"wheels": {"opencv-python": "5.0.0"}}, 1, "no Haar cascades"),
        ({"failure": ("import cv2", "no libGL")}, 1, "import fails: no libGL"),
        ({"failure": ("import paddle\n", "Illegal instruction")}, 1, "does not run: Illegal instruction"),
        ({"failure": ("import paddle\n", "No module named 'setuptools'")}, 1, "pip install setuptools\n"),
    ],
)
def test_doctor_prints_the_remedy(run_doctor, machine, expected_status, expected_text):
    status, output = run_doctor(**machine)
    assert status == expected_status and expected_text in output


def test_pypi_gpu_wheel_without_kernels_is_replaced_by_paddle_3(run_doctor):
    status, output = run_doctor(PYPI_GPU_WHEEL, H100, ('set_device("gpu")', "no kernel image is available"))
    assert status == 1 and "no kernel image is available" in output and "CUDA 11 and cuDNN 8" in output
    assert "uninstall -y paddlepaddle-gpu &&" in output and "stable/cu126/" in output


def test_overridden_thread_count_is_reported(run_doctor, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setenv("OMP_NUM_THREADS", "999")
    status, output = run_doctor()
    assert status == 0 and "OMP_NUM_THREADS=999" in output and "your OMP_NUM_THREADS overrides" in output
