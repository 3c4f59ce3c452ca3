# Continues a finished `accurate` run at a lower learning rate.
_base_: accurate
init: runs/accurate
train: {epochs: 30, learning_rate: 0.0005}
