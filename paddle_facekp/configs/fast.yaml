# The architecture of the bundled `fast` model. It also learns from faces that `accurate` labels.
_base_: compact
teacher: accurate
data:
  unlabelled:
    - ${data.root}/detection/wider_train.json
    - ${data.root}/detection/fddb_train.json
    - ${data.root}/youtube_faces/training_frames_keypoints.csv
  boxed: ["${data.root}/detection/wider_train.json", "${data.root}/detection/no_faces.json"]
  terms: >-
    Trained on iBUG 300-W, AFLW with MERL-RAV's labels, WFLW, and photos of WIDER FACE, FDDB and
    YouTube Faces, so for research only.
