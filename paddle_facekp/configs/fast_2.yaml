# Continues a finished `fast` run at a lower learning rate, with the labels of the current teacher.
_base_: fast
init: runs/fast
train: {epochs: 30, learning_rate: 0.0015}
