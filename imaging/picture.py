"""PNG, JPEG, BMP and the like, through Pillow."""

import warnings
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageFile

from boxnet.errors import BoxNetError
from boxnet.imaging.axes import arrange, upright, upright_extent
from boxnet.imaging.colours import cut_out, is_grey, palette_labels
from boxnet.imaging.image import Image, too_many_pixels

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP")
_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "F")
_ORIENTATION_TAG = 274


class Picture(Image):
    """A picture as a viewer shows it, less its alpha channel. Its resolution tag is for screens and printers."""

    def __init__(self, path: Path) -> None:
        with _open(path) as picture:
            self.is_lossy = picture.format in ("JPEG", "MPO")
            if not self.is_lossy and getattr(picture, "is_animated", False):
                raise BoxNetError(f"{path}: is an animation; save its frames as a TIFF stack")
            # The base class's method reads only the header, where the PNG plug-in's decodes every pixel.
            self._orientation = PIL.Image.Image.getexif(picture).get(_ORIENTATION_TAG, 1)
            self.is_turned = self._orientation in range(2, 9)
            # Pillow would cut 16-bit PNG with more than one channel down to 8 bits.
            stored_mode = picture.tile[0][3] if picture.format == "PNG" else None
            self._is_deep = stored_mode in ("RGB;16B", "RGBA;16B", "LA;16B")
            grey = picture.mode in _GREY_MODES or stored_mode == "LA;16B"
            dtype = "f4" if picture.mode == "F" else "u2" if self._is_deep or picture.mode[0] == "I" else "u1"
            if picture.mode == "P" and picture.palette:  # getpalette() would decode the pixels
                layout, entries = picture.palette.getdata()
                grey = is_grey(np.frombuffer(bytes(entries), np.uint8).reshape(-1, len(layout))[:, :3])
            stored = (1, picture.height, picture.width, 1 if grey else 3)
        super().__init__(path, upright_extent(stored, self._orientation), dtype)

    def _decode(self) -> np.ndarray:
        return self._with_alpha()[..., : self.channels]

    def _decode_labels(self) -> np.ndarray:
        with _open(self.path) as picture:
            if picture.mode == "P":
                return palette_labels(upright(np.asarray(picture)[None], self._orientation), _palette(picture))
        pixels = self._with_alpha()
        return cut_out(pixels[..., :-1], pixels[..., -1:]) if pixels.shape[3] in (2, 4) else pixels

    def _with_alpha(self) -> np.ndarray:
        if self._is_deep:
            import imagecodecs

            pixels = imagecodecs.png_decode(self.path.read_bytes())
        else:
            with _open(self.path) as picture:
                if picture.mode == "P":
                    pixels = _palette(picture)[np.asarray(picture)]
                else:
                    mode = {"1": "L", "CMYK": "RGB"}.get(picture.mode)
                    pixels = np.asarray(picture.convert(mode) if mode else picture)
        return upright(arrange(pixels, "YXC"[: pixels.ndim]), self._orientation)


def _open(path: Path) -> PIL.ImageFile.ImageFile:
    warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)  # our own limit is lower
    try:
        return PIL.Image.open(path, formats=_FORMATS)
    except PIL.Image.DecompressionBombError:
        raise too_many_pixels(path) from None
    except PIL.UnidentifiedImageError:
        raise BoxNetError(f"{path}: not a picture, or damaged") from None


def _palette(picture: PIL.Image.Image) -> np.ndarray:
    """All 256 colours; those that the file leaves out are black."""
    listed = np.array(picture.getpalette("RGB"), np.uint8).reshape(-1, 3)
    return np.pad(listed, ((0, 256 - len(listed)), (0, 0)))
