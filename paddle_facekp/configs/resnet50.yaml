# The main classic recipe: an ImageNet ResNet50 regresses 68 points on YouTube Faces.
model: {name: resnet50}
data:
  train: ${data.root}/youtube_faces/training_frames_keypoints.csv
  test: ${data.root}/youtube_faces/test_frames_keypoints.csv
  terms: Trained on YouTube Faces, whose frames come from public videos; for research.
input: {size: 224, grey: true, channels: 3}
framing: {kind: photo, photo_side: 256}
augment: {flip: false, roll: 0, zoom: 0, shift: 0, stretch: 0, color: 0, degrade: 0, cover: 0, faceless: 0}
train:
  epochs: 50
  batch_size: 64
  optimizer: adam
  learning_rate: 0.001
  weight_decay: 0.0005
  loss: smooth_l1
  schedule: constant
  min_steps: 1
  average: 0
