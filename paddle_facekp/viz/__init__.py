"""Overlays, stickers, plots and reports. Those that need matplotlib are imported from their own modules."""

from .blur import blur_faces
from .draw import draw_comparison, draw_faces, draw_gaze, draw_points, draw_pose, grid, write_gif
from .stickers import add_stickers, load_sticker

__all__ = [
    "add_stickers",
    "blur_faces",
    "draw_comparison",
    "draw_faces",
    "draw_gaze",
    "draw_points",
    "draw_pose",
    "grid",
    "load_sticker",
    "write_gif",
]
