"""Configs, the trainer, evaluation and export."""
