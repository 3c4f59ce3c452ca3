# The architecture of the bundled `accurate` model: an ImageNet MobileNetV2, here with both heads.
_base_: compact
model: {name: mobile_pyramid}
input: {size: 160, margin: 1.25}
train: {batch_size: 24, learning_rate: 0.0015, weight_decay: 0.05}
