"""Batch inference as a function from a table of paths to a table of faces, as Ray Data calls it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..predictor import Predictor
from ..records import TableRow, build_arrow_schema, build_arrow_table
from .inputs import InputItem, get_media_type
from .processing import InputProcessor
from .results import InputResult

if TYPE_CHECKING:
    import pyarrow as pa


class TablePredictor:
    """A callable class for `ray.data.Dataset.map_batches`. It produces the rows of `facekp infer --parquet`.

    Args:
        settings: the arguments of `Predictor`.
    """

    def __init__(self, **settings: Any) -> None:
        self._processor = InputProcessor(Predictor(**settings), record_kinds=frozenset({"json"}))
        self._schema = build_arrow_schema(self._processor.predict_example())

    def __call__(self, batch: Mapping[str, Sequence[Any]]) -> "pa.Table":
        """Predict on one batch of inputs.

        Args:
            batch: a column "path" of images and videos. With a column "bytes", as from
                `ray.data.read_binary_files`, those are decoded as still images and no file is opened.

        Returns:
            A row for each image or frame, and one for each input that failed before its first frame.
        """
        rows = []
        for index, path in enumerate(map(str, batch["path"])):
            if "bytes" in batch:
                item = InputItem(path, "image", "", bytes(batch["bytes"][index]))
            else:
                item = InputItem(path, get_media_type(path) or "image", "")
            result = InputResult(item)
            lines: list[str | None] = [record.text for record in self._processor.process_input(result)]
            rows += [TableRow(path, result.error, line) for line in lines or [None]]
        return build_arrow_table(rows, self._schema)
