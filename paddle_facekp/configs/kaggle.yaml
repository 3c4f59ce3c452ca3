# Kaggle's Facial Keypoints Detection. The run ends by writing submission.csv.
model:
  name: plain
  convs: [[32, 3], [64, 3], [96, 3], [128, 3], [256, 3], [512, 3]]
  repeat: 2
  pools: 5
  padded: true
  batch_norm: true
  activation: leaky_relu
  dense: [512]
  dense_dropout: [0.1]
data:
  train: ${data.root}/kaggle/training.csv
  test: ${data.root}/kaggle/test.csv
  lookup: ${data.root}/kaggle/IdLookupTable.csv
  terms: Trained on Kaggle's Facial Keypoints data, under that competition's rules.
input: {size: 96, grey: true, channels: 1}
framing: {kind: stretch}
augment: {flip: false, roll: 0, zoom: 0, shift: 0, stretch: 0, color: 0, degrade: 0, cover: 0, faceless: 0}
train:
  epochs: 45
  batch_size: 256
  optimizer: adam
  learning_rate: 0.001
  weight_decay: 0
  loss: mse
  schedule: constant
  min_steps: 1
  average: 0
