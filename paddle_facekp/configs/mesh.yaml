# The architecture of the bundled `mesh` model, from random weights, on openly licensed photos for which
# it labels points, depth and blendshapes.
model:
  name: compact
  hidden_size: 192
  head: mesh
  anchor_indices:
    [0, 1, 2, 4, 6, 10, 13, 14, 17, 21, 33, 37, 40, 50, 52, 61, 67, 70, 78, 81, 84, 91, 98, 105, 107, 116,
     127, 129, 132, 133, 144, 145, 150, 151, 152, 153, 158, 159, 160, 168, 172, 176, 178, 195, 199, 205,
     234, 251, 263, 267, 270, 280, 282, 291, 297, 300, 308, 311, 314, 321, 327, 334, 336, 345, 356, 358,
     361, 362, 373, 374, 379, 380, 385, 386, 387, 397, 400, 402, 425, 454, 468, 469, 471, 473, 474, 476]
teacher: mesh
data:
  unlabelled: ["${data.root}/fairface/train", "${data.root}/open_images"]
  val_fraction: 0.02
  cache_mb: 6000
  terms: Trained on FairFace (CC BY 4.0) and on Open Images photos (CC BY 2.0).
input: {size: 96, margin: 1.2}
augment: {aligned: 0.65, stretch: 0.08, color: 0.6, degrade: 0.18, cover: 0.27, faceless: 0.1}
train:
  epochs: 60
  optimizer: muon
  learning_rate: 0.004
  weight_decay: 0.03
  average: 0.998
  eyelid_weight: 0.5
  expression_repeats: 4
