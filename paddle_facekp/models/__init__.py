"""Networks, pretrained backbones and the model directory."""
