"""Writing masks in the format and geometry of their source."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from boxnet.errors import BoxNetError
from boxnet.files import atomic
from boxnet.imaging.image import Image

TILE = 512


def mask_path(folder: Path, image: Image) -> Path:
    """Where ``write_mask`` puts the mask of ``image``, unless that is a PNG and the ids outgrow 16 bits."""
    return folder / (image.stem + image.mask_suffix)


def write_mask(folder: Path, image: Image, values: np.ndarray) -> Path:
    """Write (slices, rows, columns) ids or classes in 16 bits, or 32 if need be, and return the file's path."""
    if values.shape != (image.depth, image.height, image.width):
        raise ValueError(f"a mask of shape {values.shape} does not fit {image}")
    highest = int(values.max())
    if values.dtype.kind not in "bui" or values.min() < 0 or highest >= 2**32:
        raise ValueError("a mask holds unsigned integers of up to 32 bits")
    values = values.astype(np.uint16 if highest < 2**16 else np.uint32, copy=False)
    if image.is_slide:
        return write_slide_mask(
            folder,
            image,
            lambda left, top, columns, rows, step: values[0, top::step, left::step][:rows, :columns],
            values.dtype,
        )
    path = mask_path(folder, image)
    outgrown = image.mask_suffix == ".png" and values.dtype != np.uint16
    if outgrown:
        path = path.with_suffix(".tif")
    with _replacing(path, image) as partial:
        if outgrown:
            from boxnet.imaging.tiff import save_tiff

            save_tiff(partial, values, image)
        else:
            image.save_mask(partial, values)
    return path


def write_slide_mask(
    folder: Path, image: Image, read: Callable[[int, int, int, int, int], np.ndarray], dtype: DTypeLike
) -> Path:
    """Write a tiled, pyramidal TIFF a tile at a time, and return its path.

    ``read(left, top, columns, rows, step)`` gives the (rows, columns) values at x = left + step * i and
    y = top + step * j, all inside the image. Tiles are asked for row by row, finest level first.
    """
    import tifffile

    from boxnet.imaging.tiff import COMPRESSION

    def tiles(width: int, height: int, step: int) -> Iterator[np.ndarray]:
        for top in range(0, height, TILE):
            for left in range(0, width, TILE):
                columns, rows = min(TILE, width - left), min(TILE, height - top)
                yield np.asarray(read(left * step, top * step, columns, rows, step), dtype).reshape(rows, columns)

    steps = [1, 2]
    while max(image.size) > TILE * steps[-1]:
        steps.append(2 * steps[-1])
    path = folder / f"{image.stem}.tif"
    with _replacing(path, image) as partial, tifffile.TiffWriter(partial, bigtiff=True, ome=False) as file:
        for step in steps:
            width, height = (-(-length // step) for length in image.size)
            file.write(
                tiles(width, height, step),
                shape=(height, width),
                dtype=dtype,
                tile=(TILE, TILE),
                photometric="minisblack",
                subfiletype=int(step > 1),
                resolution=(10 / step / image.spacing[0], 10 / step / image.spacing[1]) if image.spacing else None,
                resolutionunit="centimeter" if image.spacing else None,
                metadata=None,
                maxworkers=1,  # more would gather hundreds of megabytes of tiles before compressing any
                **COMPRESSION,
            )
    return path


@contextmanager
def _replacing(path: Path, image: Image) -> Iterator[Path]:
    """Write ``path`` atomically, unless it lies beside the image or is the file that the image links to."""
    try:
        beside = image.path.is_file() and path.parent.exists() and path.parent.samefile(image.path.parent)
        if beside or (path.exists() and path.samefile(image.path)):
            raise BoxNetError(f"{path.parent}: holds the image {image.path.name}; write masks to another folder")
        with atomic(path) as partial:
            yield partial
    except OSError as error:
        raise BoxNetError(f"{path}: cannot be written ({error.strerror or error})") from None
