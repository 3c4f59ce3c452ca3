"""Blinks, long eye closures and yawns of tracked faces, with thresholds that adapt to each person."""

from .detector import EVENT_COLUMNS, Event, EventDetector, TrackSummary

__all__ = ["EVENT_COLUMNS", "Event", "EventDetector", "TrackSummary"]
