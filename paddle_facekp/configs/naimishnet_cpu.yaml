# The network and data of naimishnet, with settings that converge in minutes on a CPU.
_base_: naimishnet
input: {size: 96, label_mean: 44.8, label_std: 18.5}  # the table's statistics, scaled by 96 / 224
framing: {photo_side: 110}
augment: {flip: true}
train:
  epochs: 5
  batch_size: 32
  optimizer: muon
  learning_rate: 0.001
  schedule: cosine
  loss: smooth_l1
  smooth_l1_delta: 0.03
  mean_shape_init: true
