"""Using a trained model: prediction, refinement of clicks, and whole slides."""
