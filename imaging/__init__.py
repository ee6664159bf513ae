"""The one image reader and writer. Arrays are (slices, rows, columns, channels), whatever the file."""

from boxnet.imaging.derived import Channels
from boxnet.imaging.folders import find_images, unread_images
from boxnet.imaging.image import Image
from boxnet.imaging.instances import Instances
from boxnet.imaging.mask_conventions import MaskKind
from boxnet.imaging.masks import Mask, MaskSet, read_mask
from boxnet.imaging.names import stem
from boxnet.imaging.orientation import Reorientation, axis_codes
from boxnet.imaging.pairing import find_masks, pair
from boxnet.imaging.pixels import display
from boxnet.imaging.placement import check_grid
from boxnet.imaging.reader import open_image
from boxnet.imaging.writer import mask_path, write_mask, write_slide_mask

__all__ = [
    "Channels",
    "Image",
    "Instances",
    "Mask",
    "MaskKind",
    "MaskSet",
    "Reorientation",
    "axis_codes",
    "check_grid",
    "display",
    "find_images",
    "find_masks",
    "mask_path",
    "open_image",
    "pair",
    "read_mask",
    "stem",
    "unread_images",
    "write_mask",
    "write_slide_mask",
]
