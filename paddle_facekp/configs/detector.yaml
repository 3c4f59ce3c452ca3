# The architecture of the bundled detector. YuNet relabels the boxes, so that all sets define them alike.
# The sets with points supply the roll targets.
model: {name: detector, widths: [16, 32, 48, 80], depth: [3, 4]}
teacher: ${data.root}/yunet/face_detection_yunet_2023mar.onnx
data:
  train:
    - ${data.root}/detection/wider_train.json
    - ${data.root}/detection/fddb_train.json
    - ${data.root}/300w/afw
    - ${data.root}/300w/helen/trainset
    - ${data.root}/aflw/train.json
    - ${data.root}/wflw/train.json
  faceless: ${data.root}/detection/no_faces.json
  val_fraction: 0.03
  cache_mb: 6000
  terms: Trained on WIDER FACE, FDDB, iBUG 300-W, AFLW and WFLW, so for research only.
augment: {roll: 180, aligned: 0.6, cover: 0.2, degrade: 0.15, color: 0.6}
train: {epochs: 100, optimizer: muon, learning_rate: 0.005, weight_decay: 0.03}
