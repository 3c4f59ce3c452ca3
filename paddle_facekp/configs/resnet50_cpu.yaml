# The network, data and loss of resnet50, with settings that converge on a laptop.
_base_: resnet50
input: {size: 96, label_mean: 44.8, label_std: 18.5}  # the table's statistics, scaled by 96 / 224
framing: {photo_side: 110}
augment: {flip: true, roll: 15, zoom: 0.15, color: 0.5}
train:
  epochs: 16
  batch_size: 16
  learning_rate: 0.0005
  weight_decay: 0
  schedule: cosine
  smooth_l1_delta: 0.03  # half a pixel; at 1 the errors stay in the quadratic part of the loss
  mean_shape_init: true
