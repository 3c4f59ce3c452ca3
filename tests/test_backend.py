import pytest

from paddle_facekp import FacekpError, backend
from paddle_facekp.backend import choose_device, paddle
from paddle_facekp.utils.environment import CONVOLUTION_PROBE


@pytest.fixture
def mock_gpu(monkeypatch):
    """Report one CUDA device, and replace the test convolution with the given code."""

    def install(probe):
        monkeypatch.setattr(paddle.device, "is_compiled_with_cuda", lambda: True)
        monkeypatch.setattr(paddle.device.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(backend, "CONVOLUTION_PROBE", probe)
        backend._probe_gpu.cache_clear()

    device = paddle.get_device()
    yield install
    backend._probe_gpu.cache_clear()
    paddle.set_device(device)


def test_working_gpu_is_selected_and_probed_once(mock_gpu, tmp_path):
    mock_gpu(f"open({str(tmp_path / 'calls')!r}, 'a').write('{{device}}')")
    assert [choose_device(device) for device in ("auto", "gpu", "cpu")] == ["gpu", "gpu", "cpu"]
    assert (tmp_path / "calls").read_text() == "gpu"


@pytest.mark.parametrize(
    ("probe", "cause"),
    [("raise OSError('no kernel image')", "no kernel image"), ("import os; os._exit(134)", "status 134")],
)
def test_failing_gpu_falls_back_only_for_auto(mock_gpu, monkeypatch, probe, cause):
    mock_gpu(probe)
    warnings = []
    logger = backend.logging.getLogger(backend.__name__)
    monkeypatch.setattr(logger, "warning", lambda message, *values: warnings.append(message % values))
    assert choose_device("auto") == "cpu" and cause in warnings[0] and "facekp doctor" in warnings[0]
    with pytest.raises(FacekpError, match=f"{cause}.*facekp doctor"):
        choose_device("gpu")


def test_probe_accepts_a_correct_convolution_and_rejects_zeros(monkeypatch):
    code = CONVOLUTION_PROBE.format(device=paddle.get_device())
    exec(code, {})
    monkeypatch.setattr(paddle.nn.functional, "conv2d", lambda *_: paddle.zeros([1, 1, 6, 6]))
    with pytest.raises(AssertionError, match=r"sums to 0\.0, expected 324"):
        exec(code, {})


def test_missing_gpu_is_an_error_only_if_requested(monkeypatch):
    monkeypatch.setattr(paddle.device, "is_compiled_with_cuda", lambda: False)
    assert choose_device("auto") == "cpu"
    with pytest.raises(FacekpError, match="finds no GPU"):
        choose_device("gpu")
