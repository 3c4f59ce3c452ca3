"""Runtimes, detectors, the Predictor and tracking."""
