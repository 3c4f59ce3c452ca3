# WFLW.
names: [jaw_0, jaw_1, jaw_2, jaw_3, jaw_4, jaw_5, jaw_6, jaw_7, jaw_8, jaw_9, jaw_10, jaw_11, jaw_12,
  jaw_13, jaw_14, jaw_15, chin, jaw_17, jaw_18, jaw_19, jaw_20, jaw_21, jaw_22, jaw_23, jaw_24, jaw_25,
  jaw_26, jaw_27, jaw_28, jaw_29, jaw_30, jaw_31, jaw_32, right_eyebrow_outer_end, right_brow_34,
  right_brow_35, right_brow_36, right_eyebrow_inner_end, right_brow_38, right_brow_39, right_brow_40,
  right_brow_41, left_eyebrow_inner_end, left_brow_43, left_brow_44, left_brow_45, left_eyebrow_outer_end,
  left_brow_47, left_brow_48, left_brow_49, left_brow_50, nose_top, nose_52, nose_53, nose_tip, nose_55,
  nose_56, nose_base, nose_58, nose_59, right_eye_outer_corner, right_eye_61, right_eye_62, right_eye_63,
  right_eye_inner_corner, right_eye_65, right_eye_66, right_eye_67, left_eye_inner_corner, left_eye_69,
  left_eye_70, left_eye_71, left_eye_outer_corner, left_eye_73, left_eye_74, left_eye_75,
  mouth_right_corner, mouth_77, mouth_78, mouth_center_top_lip, mouth_80, mouth_81, mouth_left_corner,
  mouth_83, mouth_84, mouth_center_bottom_lip, mouth_86, mouth_87, inner_mouth_right_corner, inner_mouth_89,
  inner_mouth_top, inner_mouth_91, inner_mouth_left_corner, inner_mouth_93, inner_mouth_bottom,
  inner_mouth_95, right_eye_center, left_eye_center]
mirror: [[0, 32], [1, 31], [2, 30], [3, 29], [4, 28], [5, 27], [6, 26], [7, 25], [8, 24], [9, 23], [10, 22],
  [11, 21], [12, 20], [13, 19], [14, 18], [15, 17], [33, 46], [34, 45], [35, 44], [36, 43], [37, 42],
  [38, 50], [39, 49], [40, 48], [41, 47], [55, 59], [56, 58], [60, 72], [61, 71], [62, 70], [63, 69],
  [64, 68], [65, 75], [66, 74], [67, 73], [76, 82], [77, 81], [78, 80], [83, 87], [84, 86], [88, 92],
  [89, 91], [93, 95], [96, 97]]
normalizer: [right_eye_outer_corner, left_eye_outer_corner]
regions:
  jaw: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26,
    27, 28, 29, 30, 31, 32]
  right_brow: [33, 34, 35, 36, 37, 38, 39, 40, 41]
  left_brow: [42, 43, 44, 45, 46, 47, 48, 49, 50]
  brows: [33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50]
  nose: [51, 52, 53, 54, 55, 56, 57, 58, 59]
  right_eye: [60, 61, 62, 63, 64, 65, 66, 67, 96]
  left_eye: [68, 69, 70, 71, 72, 73, 74, 75, 97]
  eyes: [60, 61, 62, 63, 64, 65, 66, 67, 68, 69, 70, 71, 72, 73, 74, 75, 96, 97]
  mouth: [76, 77, 78, 79, 80, 81, 82, 83, 84, 85, 86, 87, 88, 89, 90, 91, 92, 93, 94, 95]
  inner_mouth: [88, 89, 90, 91, 92, 93, 94, 95]
contours:
  - [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27,
    28, 29, 30, 31, 32]
  - [33, 34, 35, 36, 37, 38, 39, 40, 41, 33]
  - [42, 43, 44, 45, 46, 47, 48, 49, 50, 42]
  - [51, 52, 53, 54]
  - [55, 56, 57, 58, 59]
  - [60, 61, 62, 63, 64, 65, 66, 67, 60]
  - [68, 69, 70, 71, 72, 73, 74, 75, 68]
  - [76, 77, 78, 79, 80, 81, 82, 83, 84, 85, 86, 87, 76]
  - [88, 89, 90, 91, 92, 93, 94, 95, 88]
subsets:
  # Every second jaw point, the upper edge of each brow, and the eyes without their lid centres.
  68: [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32, 33, 34, 35, 36, 37, 42, 43, 44, 45,
    46, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 63, 64, 65, 67, 68, 69, 71, 72, 73, 75, 76, 77, 78, 79,
    80, 81, 82, 83, 84, 85, 86, 87, 88, 89, 90, 91, 92, 93, 94, 95]
