"""Data types and geometry: schemes, faces, boxes and affine matrices."""
