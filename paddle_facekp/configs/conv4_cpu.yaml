# The network and data of conv4, with settings that converge in minutes on a CPU.
_base_: conv4
input: {size: 96, label_mean: 43, label_std: 21.4}  # the tutorial's values, scaled by 96 / 224
augment: {flip: true, roll: 15, zoom: 0.15, shift: 0.05, color: 0.5}
train:
  epochs: 6
  optimizer: muon
  schedule: cosine
  loss: smooth_l1
  smooth_l1_delta: 0.03
  mean_shape_init: true
