# The order of DrivFace, CelebA, MTCNN and YuNet. dlib's five points are different ones.
names: [right_eye_center, left_eye_center, nose_tip, mouth_right_corner, mouth_left_corner]
mirror:
  - [right_eye_center, left_eye_center]
  - [mouth_right_corner, mouth_left_corner]
normalizer: [right_eye_center, left_eye_center]
regions:
  right_eye: [0]
  left_eye: [1]
  eyes: [0, 1]
  nose: [2]
  mouth: [3, 4]
contours:
  - [3, 4]
