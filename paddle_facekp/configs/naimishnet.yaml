# NaimishNet on YouTube Faces. Its tutorial predicts with `--detector haar`.
model:
  name: plain
  convs: [[32, 4], [64, 3], [128, 2], [256, 1]]
  dense: [1000, 1000]
  activation: elu
  conv_dropout: [0.1, 0.2, 0.3, 0.4]
  dense_dropout: [0.5, 0.6]
  conv_start: 0.05  # with the larger default, dropout and pooling make the outputs diverge
data:
  train: ${data.root}/youtube_faces/training_frames_keypoints.csv
  test: ${data.root}/youtube_faces/test_frames_keypoints.csv
  terms: Trained on YouTube Faces, whose frames come from public videos; for research.
input: {size: 224, grey: true, channels: 1}
framing: {kind: photo, photo_side: 256}
augment: {flip: false, roll: 0, zoom: 0, shift: 0, stretch: 0, color: 0, degrade: 0, cover: 0, faceless: 0}
train:
  epochs: 20
  batch_size: 10
  optimizer: adam
  learning_rate: 0.0001
  weight_decay: 0
  loss: mse
  schedule: constant
  min_steps: 1
  average: 0
