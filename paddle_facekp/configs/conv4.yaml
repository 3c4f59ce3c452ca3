# Four plain convolutions on YouTube Faces, each photo stretched to a square.
model:
  name: plain
  convs: [[32, 5], [64, 3], [128, 3], [256, 3]]
  dense: [1000, 500]
  dense_dropout: [0.2, 0.2]
data:
  train: ${data.root}/youtube_faces/training_frames_keypoints.csv
  test: ${data.root}/youtube_faces/test_frames_keypoints.csv
  terms: Trained on YouTube Faces, whose frames come from public videos; for research.
input: {size: 224, grey: true, channels: 1, label_mean: 100, label_std: 50}
framing: {kind: stretch}
augment: {flip: false, roll: 0, zoom: 0, shift: 0, stretch: 0, color: 0, degrade: 0, cover: 0, faceless: 0}
train:
  epochs: 20
  batch_size: 32
  optimizer: adam
  learning_rate: 0.001
  weight_decay: 0
  loss: mse
  schedule: constant
  min_steps: 1
  average: 0
