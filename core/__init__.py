"""BoxNet: six clicks an object to a trained segmentation model."""

__version__ = "0.4.0"
