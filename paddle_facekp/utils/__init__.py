"""Plumbing that every other module may import."""
