"""Small files that claim or expand to too much, through the command line and under a cap on memory and time."""

import base64
import bz2
import json
import os
import struct
import subprocess
import sys
import zlib

import imagecodecs
import nibabel
import numpy as np
import PIL.Image
import pydicom
import pytest
import tifffile

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_DATA")

MEMORY = 2**30
CAPPED = f"import resource as r, runpy; r.setrlimit(r.RLIMIT_DATA, [{MEMORY}] * 2); runpy.run_module('boxnet')"
MANY = 500_001


def refusals(folder, *arguments):
    """The lines with which a command fails."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", CAPPED, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1, done.stderr
    return [line for line in done.stderr.splitlines() if line and "%|" not in line]  # less the progress bar


def png(side, rows=b""):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def bomb():
    """A gzip stream of 1 MB that holds more zeros than fit under the cap."""
    packer = zlib.compressobj(wbits=31)
    first, block = (packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + block * 1100


def sparse(size, head=b""):
    def save(path):
        path.write_bytes(head)
        os.truncate(path, size)

    return save


def tiff(tile=None, **tags):
    def save(path):
        tifffile.imwrite(path, np.ones((32, 32), "u1"), tile=tile, compression="zlib", metadata=None)
        with tifffile.TiffFile(path, mode="r+") as file:
            for name, value in tags.items():
                file.pages.first.tags[name].overwrite(value)

    return save


def nifti(*shape):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    return header.binaryblock + bytes(8)


def nrrd(sizes, encoding="raw"):
    return f"NRRD0004\ntype: uint8\ndimension: 3\nsizes: {sizes}\nencoding: {encoding}\n\n".encode()


def metaimage(sizes, packed=False):
    fields = f"NDims = 3\nDimSize = {sizes}\nCompressedData = {packed}\nElementType = MET_UCHAR"
    return f"ObjectType = Image\n{fields}\nElementDataFile = LOCAL\n".encode()


def dicom(side, frames=1, jpeg_side=None):
    def save(path):
        data = pydicom.Dataset()
        data.preamble, data.file_meta = bytes(128), pydicom.dataset.FileMetaDataset()
        data.file_meta.TransferSyntaxUID = pydicom.uid.JPEGBaseline8Bit
        data.is_little_endian, data.is_implicit_VR = True, False
        data.Rows, data.Columns, data.NumberOfFrames, data.SamplesPerPixel = side, side, frames, 1
        data.PhotometricInterpretation, data.BitsAllocated, data.PixelRepresentation = "MONOCHROME2", 8, 0
        frame = imagecodecs.jpeg8_encode(np.ones((8, 8), "u1"))
        frame = bytes(frame).replace(b"\x08\0\x08\0\x08\x01", struct.pack(">BHHB", 8, *[jpeg_side or 8] * 2, 1))
        data.add_new("PixelData", "OB", pydicom.encaps.encapsulate([frame]))
        data["PixelData"].is_undefined_length = True
        data.save_as(path)

    return save


def save(path, content):
    path.parent.mkdir(exist_ok=True)
    if callable(content):
        content(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def listing(item, count=MANY):
    return "[" + ",".join([item] * count) + "]"


SMALL = png(8, bytes(72))
SPECKS = np.kron(np.ones((710, 710), "u1"), np.array([[1, 0], [0, 0]], "u1"))
COMB = np.vstack([np.ones(120_000, "u1"), np.arange(120_000) % 2]).astype("u1")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_check_refuses_each_file_in_one_line(tmp_path):
    pixels, size = "over the limit of 80 million pixels", "GB of pixels is over the limit of 4 GB"
    images = {
        "a.png": (png(10_000), pixels),
        "b.png": (png(2**30), pixels),
        "c.tif": (tiff(ImageWidth=10**6, ImageLength=10**6, RowsPerStrip=10**6), pixels),
        "d.tif": (tiff((16, 16), ImageWidth=10**6, ImageLength=10**6), "cut short"),
        "e.tif": (tiff((32, 32), TileWidth=2**16, TileLength=2**16), pixels),
        "f.nii": (nifti(4000, 4000, 4000), size),
        "g.nii": (nifti(8, 8, 8, 300), "300 channels is over the limit of 256"),
        "h.nrrd": (nrrd("4000 4000 4000"), size),
        "i.nrrd": (nrrd("8 8 8", "gzip") + bomb(), "more than its header says"),
        "j.nrrd": (nrrd("8 8 8", "bzip2") + bz2.compress(bytes(2**25)), "more than its header says"),
        "k.nrrd": (sparse(2**34, nrrd("8 8 8")), "larger than the limit of 8 GB"),
        "l.mha": (metaimage("4000 4000 4000"), size),
        "m.mha": (metaimage("8 8 8", packed=True) + bomb(), "damaged"),
        "n.dcm": (dicom(60_000), pixels),
        "o.dcm": (dicom(512, frames=10**5), size),
        "p.dcm": (dicom(8, jpeg_side=60_000), "damaged"),
        "q.dcm": (sparse(2**32), "nothing but zeros"),
    }
    clicks = {
        "r.json": (sparse(2**34), "larger than the limit of 1 GB"),
        "s.json": ("[" * 10**6, "nested too deeply"),
        "t.json": (f'{{"objects": {listing("{}")}}}', "over the limit of 500,000"),
        "u.json": (f'{{"objects": [], "regions": {listing("{}")}}}', "over the limit of 500,000"),
        "v.json": (f'{{"objects": [{{"polygon": {listing("[1,2]", 200_001)}}}]}}', "over the limit of 200,000"),
    }
    for name, (content, _) in (images | clicks).items():
        save(tmp_path / "images" / (name if name in images else f"{name[0]}.png"), content if name in images else SMALL)
        save(tmp_path / "clicks" / f"{name[0]}.json", content if name in clicks else '{"objects": []}')
    lines = refusals(tmp_path, "check", "images", "clicks")
    assert len(lines) == len(images | clicks), lines
    for line, (name, (_, cause)) in zip(lines, (images | clicks).items(), strict=True):
        assert f"/{name}: " in line and cause in line


IMPORT = "import in --images a.png --out out"
SHAPES = "over the limit of 500,000 shapes"
MASK = {"shape_type": "mask", "points": [[0, 0]], "mask": base64.b64encode(png(10**5)).decode()}
ENTITIES = "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 10}">' for n in range(10))
CASES = {
    "nested XML": (IMPORT, "a.xml", "<annotations>" * 10**5, "not valid XML"),
    "XML entities": (IMPORT, "a.xml", f'<!DOCTYPE a [<!ENTITY a0 "a">{ENTITIES}]><a>&a10;</a>', "XML entities"),
    "nested YAML": ("import a.txt --images a.png --out out --classes in/a.yaml", "a.yaml", "- " * 10**5, "not a YAML"),
    "many shapes": (IMPORT, "a.json", f'{{"shapes": {listing("{}")}}}', SHAPES),
    "many lines": (IMPORT, "a.txt", "0 .5 .5 .5 .5\n" * MANY, SHAPES),
    "a mask in a source": (IMPORT, "a.json", json.dumps({"shapes": [MASK]}), "more than the limit"),
    "a long datalist": ("check in/a.json .", "a.json", sparse(2**34), "larger than the limit of 1 GB"),
    "a large mask": ("evaluate in in", "a.png", png(10_000), "80 million pixels"),
    "many objects": ("simulate in --out out", "a.png", PIL.Image.fromarray(SPECKS).save, "limit of 500,000 objects"),
    "a long outline": ("simulate in --out out --kind polygon", "a.png", PIL.Image.fromarray(COMB).save, "200,000"),
}


@pytest.mark.parametrize("case", CASES)
def test_other_commands_refuse_in_one_line(tmp_path, case):
    command, name, content, cause = CASES[case]
    save(tmp_path / "a.png", SMALL), save(tmp_path / "a.txt", ""), save(tmp_path / "in" / name, content)
    (line,) = (line for line in refusals(tmp_path, *command.split()) if line != "Nothing was imported")
    assert line.startswith(f"in/{name}: ") and cause in line
    assert not (tmp_path / "out").exists()
