from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageSequence

from paddle_facekp import FacekpError
from paddle_facekp.images import read_image_header
from paddle_facekp.video import open_frames, read_frames
from paddle_facekp.video_writer import write_frames, write_video

FRAME = np.full((48, 64, 3), (200, 40, 90), np.uint8)


def measure_audio(path):
    with av.open(str(path)) as container:
        track = container.streams.audio[0]
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(track)])
        return track.codec_context.name, len(samples) / track.codec_context.rate, samples.std()


def copy_frames(source, output, mute=False):
    with open_frames(source) as reader, write_frames(output, reader, mute) as writer:
        for frame in reader:
            writer.add(*frame)


def test_output_is_h264_with_the_index_first(tmp_path):
    with write_video(tmp_path / "a.mp4", 30000 / 1001) as writer:
        for _ in range(6):
            writer.add(FRAME[:47, :63])
    with av.open(str(tmp_path / "a.mp4")) as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.codec_context.pix_fmt, stream.frames) == (
            "h264",
            "yuv420p",
            6,
        )
        assert stream.average_rate == Fraction(30000, 1001)
    contents = (tmp_path / "a.mp4").read_bytes()
    assert contents.index(b"moov") < contents.index(b"mdat")
    assert np.abs(next(read_frames(tmp_path / "a.mp4")) - FRAME.astype(int)).max() <= 4


def test_irregular_timestamps_are_kept(tmp_path):
    timestamps = [0, 0.04, 0.2, 0.21, 1.5]
    with write_video(tmp_path / "a.mp4", 25) as writer:
        for timestamp in timestamps:
            writer.add(FRAME, timestamp)
    with open_frames(tmp_path / "a.mp4") as reader:
        assert [frame.timestamp for frame in reader] == pytest.approx(timestamps, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("s.mp4", "aac"), ("s.ts", "aac"), ("s.mkv", "libopus"), ("s.mov", "pcm_s16le"), ("s.ts", "ac3")],
)
def test_audio_is_kept_as_aac(tmp_path, make_video, name, codec):
    source = make_video(tmp_path / name, [FRAME] * 10, sound=codec)
    copy_frames(source, tmp_path / "a.mp4")
    assert measure_audio(tmp_path / "a.mp4") == (
        "aac",
        pytest.approx(1, abs=0.08),
        pytest.approx(0.35, abs=0.04),
    )


def test_ctrl_c_leaves_the_frames_and_audio_so_far(tmp_path, make_video):
    source = make_video(tmp_path / "s.mp4", [FRAME] * 20, sound="aac")
    with pytest.raises(KeyboardInterrupt), write_video(tmp_path / "a.mp4", 10, source) as writer:
        for _ in range(5):
            writer.add(FRAME)
        raise KeyboardInterrupt
    assert len(list(read_frames(tmp_path / "a.mp4"))) == 5
    assert measure_audio(tmp_path / "a.mp4")[1] == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize(
    ("name", "fps", "cause"),
    [("a.avi", 30, r"\.mp4"), ("a.mp4", 0, "frame rate"), ("a.mp4", 30, "no frames")],
)
def test_a_failure_leaves_no_file(tmp_path, name, fps, cause):
    with pytest.raises(FacekpError, match=cause), write_video(tmp_path / name, fps):
        pass
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("sample_rate", "expected_codec"), [(11025, "aac"), (44100, "mp3float")])
def test_mp3_is_transcoded_only_if_mp4_cannot_hold_it(tmp_path, sample_rate, expected_codec):
    with av.open(str(tmp_path / "s.avi"), "w") as output:
        track = output.add_stream("mp3", sample_rate, layout="mono")
        tone = av.AudioFrame.from_ndarray(
            0.5 * np.sin(np.arange(sample_rate, dtype="f")[None] / 9), "flt", "mono"
        )
        tone.sample_rate, tone.pts = sample_rate, 0
        output.mux(track.encode(tone) + track.encode())
    with write_video(tmp_path / "a.mp4", 10, tmp_path / "s.avi") as writer:
        for _ in range(12):
            writer.add(FRAME)
    expected = expected_codec, pytest.approx(1.08, abs=0.12), pytest.approx(0.34, abs=0.04)
    assert measure_audio(tmp_path / "a.mp4") == expected


@pytest.mark.parametrize("codec", ["aac", "ac3"])
def test_audio_continues_across_concatenated_recordings(tmp_path, make_video, codec):
    source = make_video(tmp_path / "s.ts", [FRAME] * 10, sound=codec)
    source.write_bytes(source.read_bytes() * 2)
    copy_frames(source, tmp_path / "a.mp4")
    assert measure_audio(tmp_path / "a.mp4")[1] == pytest.approx(2, abs=0.15)


def test_mute_and_metadata_removal(tmp_path):
    with av.open(str(tmp_path / "s.mp4"), "w") as output:
        video, audio = output.add_stream("libx264", 10, width=64, height=48), output.add_stream("aac", 48000)
        output.metadata["title"] = video.metadata["handler_name"] = audio.metadata["handler_name"] = "private"
        video.codec_context.color_primaries = 12
        silence = av.AudioFrame.from_ndarray(np.zeros((2, 4800), "f"), "fltp")
        silence.sample_rate, silence.pts = 48000, 0
        output.mux(video.encode(av.VideoFrame.from_ndarray(FRAME, "rgb24")) + video.encode())
        output.mux(audio.encode(silence) + audio.encode())
    for mute in False, True:
        copy_frames(tmp_path / "s.mp4", tmp_path / "a.mp4", mute)
        assert b"private" not in (tmp_path / "a.mp4").read_bytes()
        with av.open(str(tmp_path / "a.mp4")) as result:
            assert len(result.streams.audio) == (not mute)
            assert result.streams.video[0].codec_context.color_primaries == 12


def test_another_frame_size_is_letterboxed(tmp_path):
    with write_video(tmp_path / "a.mp4", 10) as writer:
        writer.add(FRAME)
        writer.add(np.rot90(FRAME))
    is_content = list(read_frames(tmp_path / "a.mp4"))[1][..., 0] > 100
    assert is_content.all(axis=0).sum() == is_content.any(axis=0).sum() == 36


@pytest.mark.parametrize("suffix", [".gif", ".webp", ".png", ".tif"])
def test_multi_frame_images_keep_frames_durations_and_profile(tmp_path, suffix):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    first, *others = (Image.new("RGB", (64, 48), (level, 0, 0)) for level in (50, 150, 250))
    source, output = tmp_path / f"s{suffix}", tmp_path / f"a{suffix}"
    first.save(
        source, save_all=True, append_images=others, duration=[50, 200, 400], loop=3, icc_profile=profile
    )
    copy_frames(source, output)
    assert [int(frame[0, 0, 0]) for frame in read_frames(output)] == pytest.approx([50, 150, 250], abs=3)
    header = read_image_header(output)
    assert header.is_multi_frame and header.color_profile == (None if suffix == ".gif" else profile)
    if suffix != ".tif":
        with Image.open(output) as image:
            assert image.info["loop"] == 3
            assert [frame.copy().info["duration"] for frame in ImageSequence.Iterator(image)] == [
                50,
                200,
                400,
            ]


def test_a_write_error_names_the_output_and_its_cause(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    noise = np.random.default_rng(0).integers(0, 256, (30, 240, 320, 3), np.uint8)
    with pytest.raises(FacekpError, match=r"a\.mp4: cannot write: File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, limits[1]))
        try:
            with write_video(tmp_path / "a.mp4", 10) as writer:
                for frame in noise:
                    writer.add(frame)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())
