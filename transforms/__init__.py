"""MONAI transforms: clicks to weighted labels, refinement, and instances. Images are (channels, x, y)."""

from boxnet.transforms.box_labels import BoxLabels, BoxLabelsd
from boxnet.transforms.fine_labels import FineLabels, FineLabelsd
from boxnet.transforms.instances import SeparateInstances, SeparateInstancesd
from boxnet.transforms.labels import Labels
from boxnet.transforms.loading import ReadClicks, ReadClicksd, ReadImage, ReadImaged
from boxnet.transforms.outline_labels import OutlineLabels, OutlineLabelsd
from boxnet.transforms.preprocessing import ReadPlaned, ScaleLevels, ScaleLevelsd
from boxnet.transforms.refine import Refine, Refined

__all__ = [
    "BoxLabels",
    "BoxLabelsd",
    "FineLabels",
    "FineLabelsd",
    "Labels",
    "OutlineLabels",
    "OutlineLabelsd",
    "ReadClicks",
    "ReadClicksd",
    "ReadImage",
    "ReadImaged",
    "ReadPlaned",
    "Refine",
    "Refined",
    "ScaleLevels",
    "ScaleLevelsd",
    "SeparateInstances",
    "SeparateInstancesd",
]
