"""The one image reader and writer. Arrays are (slices, rows, columns, channels), whatever the file."""

from boxnet.imaging.derived import Channels
from boxnet.imaging.folders import find_images, unread_images
from boxnet.imaging.image import Image
from boxnet.imaging.instances import Instances
from boxnet.imaging.mask_conventions import MaskKind
from boxnet.imaging.mask_files import find_masks
from boxnet.imaging.masks import Mask, MaskSet, read_mask
from boxnet.imaging.names import stem
from boxnet.imaging.orientation import Reorientation, axis_codes
from boxnet.imaging.pairing import pair
from boxnet.imaging.parts import ImagePath, image_path
from boxnet.imaging.pixels import display
from boxnet.imaging.placement import check_grid
from boxnet.imaging.reader import open_image
from boxnet.imaging.writer import mask_path, write_mask, write_slide_mask

__all__ = [
    "Channels",
    "Image",
    "ImagePath",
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
    "image_path",
    "mask_path",
    "open_image",
    "pair",
    "read_mask",
    "stem",
    "unread_images",
    "write_mask",
    "write_slide_mask",
]
