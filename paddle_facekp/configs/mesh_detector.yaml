# The architecture of the bundled `mesh_detector`, from random weights, on openly licensed photos that it labels.
_base_: detector
teacher: mesh_detector
data:
  train: null
  faceless: null
  unlabelled: ["${data.root}/fairface/train", "${data.root}/open_images"]
  terms: Trained on FairFace (CC BY 4.0) and on Open Images photos (CC BY 2.0).
