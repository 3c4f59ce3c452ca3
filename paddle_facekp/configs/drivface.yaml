# Five points on DrivFace, tested on the fourth driver. 10 epochs of 20 make the 200 full-batch steps.
model:
  name: plain
  convs: [[16, 5], [48, 3], [64, 3], [64, 2]]
  pools: 3
  dense: [100]
data:
  train: ${data.root}/drivface/drivPoints.txt
  test_groups: ["4"]
  val_fraction: 0
  terms: Trained on CVC DrivFace, so for academic use only.
input: {size: 90, box: file, margin: 1, label_mean: 44.5, label_std: 45}
framing: {kind: window, window: 150}
augment: {flip: true, zoom: 0.3, roll: 0, shift: 0, stretch: 0, color: 0, degrade: 0, cover: 0, faceless: 0}
train:
  epochs: 10
  batch_size: 1000
  optimizer: adam
  learning_rate: 0.001
  weight_decay: 0
  loss: mse
  schedule: constant
  min_steps: 20
  average: 0
