"""Front ends: the napari annotator and the MONAI Label server, on one clicks store and one model service."""
