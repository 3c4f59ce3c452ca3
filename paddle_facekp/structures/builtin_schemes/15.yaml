# Kaggle's Facial Keypoints. Most of its rows lack the eye corners, so the eye centres normalise errors.
names: [left_eye_center, right_eye_center, left_eye_inner_corner, left_eye_outer_corner,
  right_eye_inner_corner, right_eye_outer_corner, left_eyebrow_inner_end, left_eyebrow_outer_end,
  right_eyebrow_inner_end, right_eyebrow_outer_end, nose_tip, mouth_left_corner, mouth_right_corner,
  mouth_center_top_lip, mouth_center_bottom_lip]
mirror: [[0, 1], [2, 4], [3, 5], [6, 8], [7, 9], [11, 12]]
normalizer: [right_eye_center, left_eye_center]
regions:
  right_brow: [8, 9]
  left_brow: [6, 7]
  brows: [6, 7, 8, 9]
  nose: [10]
  right_eye: [1, 4, 5]
  left_eye: [0, 2, 3]
  eyes: [0, 1, 2, 3, 4, 5]
  mouth: [11, 12, 13, 14]
contours:
  - [9, 8]
  - [6, 7]
  - [5, 1, 4]
  - [2, 0, 3]
  - [12, 13, 11, 14, 12]
