# A one-minute first run, on the cartoon faces that `facekp data practice data/practice` draws.
init: fast
data:
  train: ${data.root}/practice/labels.csv
  terms: Trained on the practice set, for trying the commands only.
train: {epochs: 6, minutes: 1}
