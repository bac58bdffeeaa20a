"""Slices to a probability and a decision: folds, fitting, metrics, thresholds, the model file."""
