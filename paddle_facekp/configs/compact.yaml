# The compact network from random weights, with a 68-point and a 98-point head, on the labelled sets only.
model: {name: compact}
data:
  train:
    # 300-W's labels lie 0.9 px to the right of mirror-consistent ones.
    - {path: "${data.root}/300w/afw", label_offset: [0.9, 0]}
    - {path: "${data.root}/300w/helen/trainset", label_offset: [0.9, 0]}
    - {path: "${data.root}/300w/lfpw/trainset", label_offset: [0.9, 0]}
    - {path: "${data.root}/aflw/train.json", missing: turned_away}
    - ${data.root}/wflw/train.json
  # LFPW's test set contains the same three photos.
  exclude: [lfpw/trainset/image_0215.*, lfpw/trainset/image_0828.*, lfpw/trainset/image_0862.*]
  faceless: ${data.root}/detection/no_faces.json
  val_fraction: 0.05
  cache_mb: 6000
  terms: Trained on iBUG 300-W, AFLW with MERL-RAV's labels, and WFLW, so for research only.
input: {size: 96, margin: 1.22}
augment: {aligned: 0.65, stretch: 0.08, color: 0.6, degrade: 0.18, cover: 0.27, faceless: 0.1}
train:
  epochs: 100
  optimizer: muon
  learning_rate: 0.004
  weight_decay: 0.03
  average: 0.998
  eyelid_weight: 0.5
  expression_repeats: 4
