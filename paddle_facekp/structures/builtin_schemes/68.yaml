# iBUG 300-W, also used by dlib and YouTube Faces.
names: [jaw_0, jaw_1, jaw_2, jaw_3, jaw_4, jaw_5, jaw_6, jaw_7, chin, jaw_9, jaw_10, jaw_11, jaw_12, jaw_13,
  jaw_14, jaw_15, jaw_16, right_eyebrow_outer_end, right_brow_18, right_brow_19, right_brow_20,
  right_eyebrow_inner_end, left_eyebrow_inner_end, left_brow_23, left_brow_24, left_brow_25,
  left_eyebrow_outer_end, nose_top, nose_28, nose_29, nose_tip, nose_31, nose_32, nose_base, nose_34,
  nose_35, right_eye_outer_corner, right_eye_37, right_eye_38, right_eye_inner_corner, right_eye_40,
  right_eye_41, left_eye_inner_corner, left_eye_43, left_eye_44, left_eye_outer_corner, left_eye_46,
  left_eye_47, mouth_right_corner, mouth_49, mouth_50, mouth_center_top_lip, mouth_52, mouth_53,
  mouth_left_corner, mouth_55, mouth_56, mouth_center_bottom_lip, mouth_58, mouth_59,
  inner_mouth_right_corner, inner_mouth_61, inner_mouth_top, inner_mouth_63, inner_mouth_left_corner,
  inner_mouth_65, inner_mouth_bottom, inner_mouth_67]
mirror: [[0, 16], [1, 15], [2, 14], [3, 13], [4, 12], [5, 11], [6, 10], [7, 9], [17, 26], [18, 25],
  [19, 24], [20, 23], [21, 22], [31, 35], [32, 34], [36, 45], [37, 44], [38, 43], [39, 42], [40, 47],
  [41, 46], [48, 54], [49, 53], [50, 52], [55, 59], [56, 58], [60, 64], [61, 63], [65, 67]]
normalizer: [right_eye_outer_corner, left_eye_outer_corner]
regions:
  jaw: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]
  right_brow: [17, 18, 19, 20, 21]
  left_brow: [22, 23, 24, 25, 26]
  brows: [17, 18, 19, 20, 21, 22, 23, 24, 25, 26]
  nose: [27, 28, 29, 30, 31, 32, 33, 34, 35]
  right_eye: [36, 37, 38, 39, 40, 41]
  left_eye: [42, 43, 44, 45, 46, 47]
  eyes: [36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47]
  mouth: [48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67]
  inner_mouth: [60, 61, 62, 63, 64, 65, 66, 67]
contours:
  - [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]
  - [17, 18, 19, 20, 21]
  - [22, 23, 24, 25, 26]
  - [27, 28, 29, 30]
  - [31, 32, 33, 34, 35]
  - [36, 37, 38, 39, 40, 41, 36]
  - [42, 43, 44, 45, 46, 47, 42]
  - [48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 48]
  - [60, 61, 62, 63, 64, 65, 66, 67, 60]
