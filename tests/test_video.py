import io
from fractions import Fraction
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from paddle_facekp import FacekpError
from paddle_facekp.video import container, detect_media_type, frame_rate, open_frames, read_frames


def make_red_corner_frames(count=5):
    frame = np.zeros((48, 64, 3), np.uint8)
    frame[:24, :32, 0] = 220
    return [frame] * count


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("视频 1.MOV", "libx264"),
        ("a.mkv", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.ts", "libx264"),
    ],
)
def test_every_frame_is_rgb_with_a_timestamp(tmp_path, make_video, name, codec):
    path = make_video(tmp_path / name, make_red_corner_frames(), 25, codec)
    with open_frames(path) as reader:
        frames = list(reader)
    assert [frame.timestamp for frame in frames] == pytest.approx(np.arange(5) / 25)
    assert np.abs(frames[-1].image[8, 8] - np.array([220, 0, 0])).max() < 8
    assert frame_rate(path) == pytest.approx(25)
    assert reader.frame_count == 5


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_frames_have_display_orientation(tmp_path, make_video, quarter_turns, mirrored):
    path = make_video(
        tmp_path / "a.mp4", make_red_corner_frames(2), rotation=90 * quarter_turns, mirrored=mirrored
    )
    expected = np.rot90(make_red_corner_frames()[0], quarter_turns)[:, :: -1 if mirrored else 1]
    assert [np.abs(frame - expected.astype(int)).mean() < 5 for frame in read_frames(path)] == [True, True]


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "libx264"), ("a.avi", "mpeg4"), ("a.flv", "libx264")])
def test_a_truncated_file_yields_its_frames_and_then_raises(tmp_path, make_video, name, codec):
    noise = np.random.default_rng(0).integers(0, 256, (40, 48, 64, 3), np.uint8)
    path = make_video(tmp_path / name, noise, codec=codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames = []
    with pytest.raises(FacekpError, match=f"{name}: damaged video"):
        frames.extend(read_frames(path))
    assert 5 < len(frames) < 40


@pytest.mark.parametrize(
    ("contents", "cause"),
    [(None, "no such file"), (b"", "not a supported video"), (b"hi", "not a supported video")],
)
def test_an_invalid_file_is_named(tmp_path, contents, cause):
    if contents is not None:
        (tmp_path / "a.mp4").write_bytes(contents)
    with pytest.raises(FacekpError, match=rf"a\.mp4: {cause}"):
        next(read_frames(tmp_path / "a.mp4"))


def test_frames_past_the_pixel_limit_are_refused(tmp_path, make_video, monkeypatch):
    monkeypatch.setattr(container, "MAX_PIXELS", 1000)
    with pytest.raises(FacekpError, match="larger than the limit"):
        next(read_frames(make_video(tmp_path / "a.mp4", make_red_corner_frames())))


def test_a_camera_gives_rgb_until_it_is_unplugged(tmp_path, make_video, monkeypatch):
    camera = cv2.VideoCapture(str(make_video(tmp_path / "a.mp4", make_red_corner_frames())))
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: camera)
    frames = []
    with pytest.raises(FacekpError, match="camera 0: sends no more frames"):
        frames.extend(read_frames(0))
    assert [frame[8, 8].argmax() for frame in frames] == [0] * 5
    assert not camera.isOpened()


def test_a_missing_camera_is_named(monkeypatch):
    unopened = cv2.VideoCapture()
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: unopened)
    with pytest.raises(FacekpError, match="camera 3: cannot be opened"):
        frame_rate(3)


def test_non_utf8_metadata_is_ignored(tmp_path, make_video):
    path = make_video(tmp_path / "a.avi", make_red_corner_frames(), codec="mpeg4")
    path.write_bytes(path.read_bytes().replace(b"Lavf", "视频".encode("gbk")))
    assert len(list(read_frames(path))) == 5


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile b.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nb.ts\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["a.mp4", "a.m3u8"])
def test_a_playlist_is_refused(tmp_path, make_video, playlist, name):
    make_video(tmp_path / "b.ts", make_red_corner_frames())
    (tmp_path / name).write_text(playlist)
    with pytest.raises(FacekpError, match="playlist"):
        open_frames(tmp_path / name)


def test_concatenated_recordings_keep_their_sizes_and_increasing_timestamps(tmp_path, make_video):
    landscape = make_red_corner_frames(8)
    parts = [
        make_video(tmp_path / f"{index}.ts", frames).read_bytes()
        for index, frames in enumerate([landscape, [np.rot90(landscape[0]).copy()] * 8])
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    with open_frames(tmp_path / "a.ts") as reader:
        images, timestamps = zip(*reader, strict=True)
    assert [image.shape[:2] for image in images] == [(48, 64)] * 8 + [(64, 48)] * 8
    assert timestamps == pytest.approx(np.arange(16) / 10, abs=1e-3)


def test_the_rate_of_a_browser_recording_comes_from_its_timestamps(tmp_path):
    with av.open(str(tmp_path / "a.webm"), "w") as output:
        stream = output.add_stream("libvpx", 1000, width=64, height=48)
        for index, image in enumerate(make_red_corner_frames(11)):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = 40 * index, Fraction(1, 1000)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    assert frame_rate(tmp_path / "a.webm") == pytest.approx(25)


def write_raw_video(path, planes, pixel_format, **tags):
    with av.open(str(path), "w") as output:
        stream = output.add_stream("ffv1", 10, width=16, height=16, pix_fmt=pixel_format)
        frame = av.VideoFrame(16, 16, pixel_format)
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        for plane, value in zip(frame.planes, planes, strict=True):
            plane.update(np.full(plane.buffer_size // 2, round(value), np.uint16))
        output.mux(stream.encode(frame) + stream.encode())
    return path


# SDR (200, 140, 110) at a reference white of 203 cd/m2, as BT.2020 signals.
@pytest.mark.parametrize(
    ("transfer", "signal"), [(16, (0.4954, 0.4448, 0.3937)), (18, (0.6205, 0.5009, 0.3807))]
)
def test_hdr_is_tone_mapped(tmp_path, transfer, signal):
    red, _, blue = signal
    luma = np.dot(signal, (0.2627, 0.6780, 0.0593))
    planes = 64 + 876 * luma, 512 + 896 * (blue - luma) / 1.8814, 512 + 896 * (red - luma) / 1.4746
    tags = {"color_trc": transfer, "color_primaries": 9, "colorspace": 9, "color_range": 1}
    (frame,) = read_frames(write_raw_video(tmp_path / "a.mkv", planes, "yuv420p10le", **tags))
    assert frame[8, 8].tolist() == pytest.approx([200, 140, 110], abs=7)


def test_10_bit_values_in_16_bit_video_use_the_full_range(tmp_path):
    (frame,) = read_frames(write_raw_video(tmp_path / "a.mkv", [800], "gray16le"))
    assert (frame == 199).all()


def test_media_types_are_detected_by_content(tmp_path, make_video):
    make_video(tmp_path / "a.mp4", make_red_corner_frames()).rename(tmp_path / "video")
    Image.new("RGB", (8, 8)).save(tmp_path / "image", "PNG")
    (tmp_path / "text").write_text("notes\n" * 100)
    assert [detect_media_type(tmp_path / name) for name in ("video", "image", "text")] == [
        "video",
        "image",
        None,
    ]


def test_a_truncated_animation_yields_its_frames_and_then_raises(tmp_path):
    first, *others = map(Image.fromarray, np.random.default_rng(0).integers(0, 256, (4, 32, 32), np.uint8))
    buffer = io.BytesIO()
    first.save(buffer, "GIF", save_all=True, append_images=others)
    (tmp_path / "a.gif").write_bytes(buffer.getvalue()[:-300])
    frames = []
    with pytest.raises(FacekpError, match=r"a\.gif: damaged image"):
        frames.extend(read_frames(tmp_path / "a.gif"))
    assert len(frames) == 3


def test_an_avi_written_to_a_pipe_is_intact(tmp_path):
    with (
        open(tmp_path / "a.avi", "wb") as file,
        av.open(SimpleNamespace(write=file.write), "w", "avi") as output,
    ):
        stream = output.add_stream("mpeg4", 10, width=64, height=48)
        for image in make_red_corner_frames():
            output.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        output.mux(stream.encode())
    assert len(list(read_frames(tmp_path / "a.avi"))) == 5


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mpeg4"), ("a.ts", "libx264")]
)
def test_reading_from_a_frame_gives_the_same_frames(tmp_path, make_video, monkeypatch, name, codec):
    texture, can_seek = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8), name != "a.ts"
    path = make_video(tmp_path / name, [np.roll(texture, step, axis=1) for step in range(300)], 30, codec)
    with open_frames(path) as reader:
        expected, seek_timestamps = zip(*((frame, reader.seek_timestamp) for frame in reader), strict=True)
    assert (seek_timestamps[290] is not None) == can_seek
    decoded_frames = []
    monkeypatch.setattr(container, "_get_orientation", decoded_frames.append)
    # No frame has the timestamps 5.001 and 99, so those seeks fall back to decoding from the start.
    positions = [(250, 5.001), (250, 99.0), *((n, seek_timestamps[n]) for n in (0, 249, 299, 290))]
    for index, timestamp in positions:
        decoded_frames.clear()
        with open_frames(path) as reader:
            frames = list(reader.read_from(index, timestamp))
        assert [frame.timestamp for frame in frames] == [frame.timestamp for frame in expected[index:]]
        np.testing.assert_array_equal(frames[0].image, expected[index].image)
    assert (len(decoded_frames) < 300) == can_seek
