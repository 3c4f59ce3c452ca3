"""Processing one input: decode, predict, render, encode and format its records."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from ...files import WriteError, describe_error, translate_write_errors
from ...images import IMAGE_SUFFIXES, WRITABLE_SUFFIXES, encode_image, read_image_with_header
from ...structures.blur_regions import blur_regions, compute_outlines
from ...structures.faces import Faces
from ...utils.errors import FacekpError
from ...utils.tables import escape_csv_cell
from ...video import VIDEO_SUFFIXES, open_frames
from ..records import FrameRecord, format_csv, format_csv_rows, format_json_line
from .checkpoints import VideoCheckpoint
from .inputs import InputItem
from .results import INTERRUPTED, InputResult, RecordText

if TYPE_CHECKING:
    from ..anonymization import Anonymizer
    from ..events import Event
    from ..predictor import Predictor

StopCondition = Callable[[], bool]
Frame = TypeVar("Frame")


class Preview(Protocol):
    is_closed: bool

    def show_image(self, image: np.ndarray, deadline: float, should_stop: StopCondition) -> None: ...


@dataclass
class InputProcessor:
    """What a job does with each input. Threads share one, and worker processes get a pickled copy.

    Attributes:
        predictor: finds the faces; None if only `anonymizer` is needed.
        render: returns the output image from an image and its faces.
        anonymizer: blurs the faces before `render`. An input's face count is then its number of regions.
        smooth: smooth the points of a video over time.
        mute: omit the audio of output videos.
        plot_timeline: receives the signals and events of each video.
        record_kinds: the kinds of `RecordText` to produce. Set by `run_job`.
        output_directory: where images and videos are published. Set by `run_job`.
        staging_directory: where they are written first. Set by `run_job`.
        use_checkpoints: checkpoint videos there, if JSON and CSV are the only results. Set by `run_job`.
    """

    predictor: "Predictor | None"
    render: Callable[[np.ndarray, Faces], np.ndarray] | None = None
    anonymizer: "Anonymizer | None" = None
    smooth: bool = True
    mute: bool = False
    plot_timeline: Callable[[Any, "list[Event]"], None] | None = None
    record_kinds: frozenset[str] = frozenset()
    output_directory: Path | None = None
    staging_directory: Path = Path()
    use_checkpoints: bool = False

    def predict_example(self) -> Faces:
        """Return one face with every output of the model, from which the columns are derived."""
        assert self.predictor is not None
        return self.predictor(np.zeros((64, 64, 3), np.uint8), boxes=[[8, 8, 56, 56]])

    def process_input(
        self, result: InputResult, should_stop: StopCondition = lambda: False, preview: Preview | None = None
    ) -> Iterator[RecordText]:
        """Process `result.item` and update `result`. A failure is stored in `result.error`, not raised.

        Args:
            result: a new result for the input.
            should_stop: polled after each video frame.
            preview: shows each output image.

        Yields:
            The records, as soon as each frame is processed.
        """
        try:
            if result.item.media_type == "image":
                yield from self._process_image(result, should_stop, preview)
            elif result.item.media_type == "video" and self._can_checkpoint() and not preview:
                yield from self._process_video_with_checkpoint(result, should_stop)
            else:
                yield from self._process_frames(result, should_stop, preview)
        except (FacekpError, OSError) as error:
            result.error, result.is_retryable = describe_error(error), isinstance(error, WriteError)
        except Exception as error:  # one input must not end a job of a million
            result.error = f"{result.item.source}: {type(error).__name__}: {describe_error(error)}"
        if result.error and self.output_directory and result.output_name:
            staged_path = str(self._get_staged_path(result))
            result.error = result.error.replace(staged_path, str(self.output_directory / result.output_name))

    def _process_image(
        self, result: InputResult, should_stop: StopCondition, preview: Preview | None
    ) -> Iterator[RecordText]:
        source, contents = result.item.source, result.item.contents
        image, header = read_image_with_header(source if contents is None else contents)
        if header.is_multi_frame:
            if contents is not None:
                raise FacekpError(f"{source}: has several frames, which are read only from a path")
            yield from self._process_frames(result, should_stop, preview)
            return
        faces = self.predictor(image) if self.predictor else None
        regions = self.anonymizer.find_regions(image) if self.anonymizer else None
        yield from self._format_records(result, image, None, faces, regions)
        if self.output_directory or preview:
            image = self._render_output(image, faces, regions)
        if self.output_directory:
            result.output_name = get_output_name(result.item)
            path = self._get_staged_path(result)
            with translate_write_errors(path):
                path.write_bytes(encode_image(image, path.suffix, header.color_profile))
            result.staged_name = path.name
        if preview:
            preview.show_image(image, math.inf, should_stop)

    def _process_frames(
        self, result: InputResult, should_stop: StopCondition, preview: Preview | None
    ) -> Iterator[RecordText]:
        item, result.is_video = result.item, True
        with ExitStack() as stack:
            source = int(item.source.split()[1]) if item.media_type == "camera" else item.source
            reader = stack.enter_context(open_frames(source))
            result.expected_frame_count = reader.frame_count
            writer = None
            if self.output_directory:
                from ...video_writer import write_frames  # loads FFmpeg, which images do not need

                result.output_name = get_output_name(item, reader.is_image)
                writer = stack.enter_context(write_frames(self._get_staged_path(result), reader, self.mute))
            tracker = event_detector = None
            if self.predictor and not reader.is_paged:
                tracker = self.predictor.create_tracker(self.smooth, reader.fps)
                if "events" in self.record_kinds or self.plot_timeline:
                    from ..events import EventDetector

                    event_detector = EventDetector(keep_signals=self.plot_timeline is not None)
            events: list[Event] = []
            start_time = time.monotonic()
            frames = self.anonymizer.track_regions(reader) if self.anonymizer else zip(reader, repeat(None))
            for (image, timestamp), regions in _stop_at_damage(frames, result):
                faces = None
                if self.predictor:
                    faces = tracker.update(image, timestamp) if tracker else self.predictor(image)
                yield from self._format_records(result, image, timestamp, faces, regions)
                if event_detector and faces is not None:
                    yield from self._format_events(item, event_detector.update(faces, timestamp), events)
                if writer or preview:
                    image = self._render_output(image, faces, regions)
                if writer:
                    writer.add(image, timestamp)
                if preview:
                    preview.show_image(image, start_time + timestamp, should_stop)
                if should_stop():
                    result.error = None if reader.is_live else INTERRUPTED
                    break
            if event_detector:
                yield from self._format_events(item, event_detector.finish(), events)
                result.messages += [f"{item.source}: {summary}" for summary in event_detector.get_summaries()]
        if writer:
            result.staged_name = self._get_staged_path(result).name
        if event_detector and self.plot_timeline:
            self.plot_timeline(event_detector.get_signals(), events)

    def _can_checkpoint(self) -> bool:
        # An encoder, the gap bridging of blurring and the baselines of events cannot be restored.
        has_other_state = self.output_directory or self.anonymizer or self.plot_timeline
        return self.use_checkpoints and not has_other_state and "events" not in self.record_kinds

    def _process_video_with_checkpoint(
        self, result: InputResult, should_stop: StopCondition
    ) -> Iterator[RecordText]:
        from ...video.container import VideoFileReader  # loads FFmpeg, which images do not need

        assert self.predictor is not None
        result.is_video = True
        with VideoFileReader(result.item.source) as reader:
            checkpoint = VideoCheckpoint(self.staging_directory, result.item.source)
            result.checkpoint_path, result.expected_frame_count = checkpoint.path, reader.frame_count
            yield from checkpoint.load_records()
            saved = checkpoint.state
            result.frame_count, result.face_count = saved.frame_count, saved.face_count
            tracker = self.predictor.create_tracker(self.smooth, reader.fps)
            frames = reader.read_from(max(saved.frame_count - 1, 0), saved.seek_timestamp)
            for index, (image, timestamp) in enumerate(_stop_at_damage(frames, result)):
                faces = tracker.update(image, timestamp)
                if index == 0 and saved.frame_count:  # the last saved frame
                    checkpoint.match_faces(faces)
                    continue
                faces = checkpoint.translate_ids(faces)
                records = list(self._format_records(result, image, timestamp, faces, None))
                yield from records
                checkpoint.add_frame(faces, records, reader.seek_timestamp)
                if should_stop():
                    result.error = INTERRUPTED
                    break
            checkpoint.save()

    def _format_records(
        self,
        result: InputResult,
        image: np.ndarray,
        timestamp: float | None,
        faces: Faces | None,
        regions: np.ndarray | None,
    ) -> Iterator[RecordText]:
        frame_index = None if timestamp is None else result.frame_count
        result.frame_count += 1
        result.face_count += len(faces or ()) if regions is None else len(regions)
        if faces is None:
            return
        height, width = image.shape[:2]
        record = FrameRecord(
            result.item.source, frame_index, timestamp and round(timestamp, 4), width, height, faces
        )
        if "json" in self.record_kinds:
            extra_fields = {} if regions is None else {"blurred": _compute_region_boxes(regions)}
            yield RecordText("json", format_json_line(record, **extra_fields))
        if "csv" in self.record_kinds and len(faces):
            yield RecordText("csv", format_csv_rows(record))

    def _format_events(
        self, item: InputItem, new_events: "list[Event]", history: "list[Event]"
    ) -> Iterator[RecordText]:
        if self.plot_timeline:
            history += new_events
        if new_events and "events" in self.record_kinds:
            source = escape_csv_cell(item.source, is_path=True)
            yield RecordText("events", format_csv([source, *event.to_row()] for event in new_events))

    def _render_output(
        self, image: np.ndarray, faces: Faces | None, regions: np.ndarray | None
    ) -> np.ndarray:
        if regions is not None:
            image = blur_regions(image, regions, in_place=True)
        return self.render(image, faces) if self.render and faces is not None else image

    def _get_staged_path(self, result: InputResult) -> Path:
        return self.staging_directory / f"{result.token}{os.path.splitext(result.output_name)[1]}"


def _stop_at_damage(frames: Iterator[Frame], result: InputResult) -> Iterator[Frame]:
    """Store an error after the first frame in `result` and end normally, so the frames so far are kept."""
    try:
        yield from frames
    except FacekpError as error:
        if not result.frame_count:
            raise
        result.error = describe_error(error)


def _compute_region_boxes(regions: np.ndarray) -> list[list[float]]:
    outlines = compute_outlines(regions).astype(float)
    return np.hstack([outlines.min(axis=1), outlines.max(axis=1)]).round(2).tolist()


def get_output_name(item: InputItem, is_multi_frame_image: bool = False) -> str:
    """Return `item.output_name` with a suffix that can be written."""
    if is_multi_frame_image:
        from ...video_writer import ANIMATION_SUFFIXES

        writable, default = ANIMATION_SUFFIXES, ".tif"
    elif item.media_type == "image":
        writable, default = WRITABLE_SUFFIXES, ".jpg"
    else:
        writable, default = frozenset(), ".mp4"
    stem, suffix = os.path.splitext(item.output_name)
    if suffix.lower() in writable:
        return item.output_name
    # The ".0001" of "frame.0001" is part of the name.
    return (stem if suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES else item.output_name) + default
