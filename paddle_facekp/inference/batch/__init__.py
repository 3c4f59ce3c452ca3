"""Inference on collections of images and videos: sharded, parallel and resumable."""

from .inputs import InputList, Shard
from .job import JobOptions, JobSummary, run_job
from .processing import InputProcessor
from .tables import TablePredictor

__all__ = ["InputList", "InputProcessor", "JobOptions", "JobSummary", "Shard", "TablePredictor", "run_job"]
