# The network and data of drivface. Strong augmentation keeps it from memorising the three training drivers.
_base_: drivface
input: {grey: true, channels: 1, margin: 1.25}
framing: {kind: face}
augment: {roll: 25, zoom: 0.2, shift: 0.12, stretch: 0.15, color: 0.9, degrade: 0.3, cover: 0.5}
train:
  epochs: 10
  min_steps: 150
  batch_size: 16
  optimizer: muon
  schedule: cosine
  loss: smooth_l1
  smooth_l1_delta: 0.02
  mean_shape_init: true
