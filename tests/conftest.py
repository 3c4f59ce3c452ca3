import os
from pathlib import Path

import numpy as np
import pytest

from paddle_facekp.images import read_image, sample_photo


@pytest.fixture(scope="session")
def real_data():
    """The directory of public data sets that FACEKP_DATA names."""
    if not os.environ.get("FACEKP_DATA"):
        pytest.skip("set FACEKP_DATA to run the tests on real data")
    return Path(os.environ["FACEKP_DATA"])


@pytest.fixture
def portrait():
    return read_image(sample_photo())


@pytest.fixture(scope="session")
def predictor():
    from paddle_facekp import Predictor

    return Predictor()


@pytest.fixture
def make_video():
    """Writes RGB frames as a video with PyAV alone; the suffix chooses the container."""
    import av

    def make(path, frames, fps=10, codec="libx264", sound=None, rotation=0, mirrored=False):
        with av.open(str(path), "w") as output:
            stream = output.add_stream(codec, fps)
            stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
            if rotation or mirrored:
                if not hasattr(stream, "set_display_rotation"):
                    pytest.skip("this PyAV cannot write a rotated video")
                stream.set_display_rotation(rotation, hflip=mirrored)
            track = output.add_stream(sound, 48000, layout="mono") if sound else None
            for frame in frames:
                output.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            output.mux(stream.encode())
            if track:
                seconds = np.arange(int(48000 * len(frames) / fps)) / 48000
                wave = 0.5 * np.sin(2 * np.pi * 440 * seconds)
                tone = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), "flt", "mono")
                tone.sample_rate, tone.pts = 48000, 0
                output.mux(track.encode(tone) + track.encode())
        return path

    return make
