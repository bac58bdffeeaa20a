"""What encoders and classifiers share: devices, weights and the ResNet."""
