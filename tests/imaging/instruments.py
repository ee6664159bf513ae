"""Writers of the least that makes a CZI, ND2, LIF, OME-Zarr or RTSTRUCT file, for the tests and benchmarks/readers.py.

The microscopes' writers take (scenes, frames, slices, rows, columns, channels) of 16 bits, and state ``SPACING``,
``CHANNELS`` and a well for each scene.
"""

import struct

import numpy as np

SPACING = (0.5, 0.5, 2.0)  # microns
CHANNELS = ("DAPI", "Actin", "Mitochondria")


def well(scene):
    return f"B{scene + 2}"


def write_czi(path, pixels):
    scenes, frames, depth, height, width, channels = pixels.shape

    def segment(name, content):
        return struct.pack("<16sqq", name, len(content), len(content)) + content

    entries = []
    with path.open("wb") as file:
        file.seek(32 + 512)
        for scene, frame, index, channel in np.ndindex(scenes, frames, depth, channels):
            axes = [(b"X", scene * width, width), (b"Y", 0, height)]
            axes += [(b"Z", index, 1), (b"C", channel, 1), (b"T", frame, 1), (b"S", scene, 1)]
            entry = struct.pack("<2siqiiBB4si", b"DV", 1, file.tell(), 0, 0, 0, 0, b"", len(axes))
            entry += b"".join(struct.pack("<4siifi", axis, start, size, 0, size) for axis, start, size in axes)
            entries.append(entry)
            plane = pixels[scene, frame, index, ..., channel].tobytes()
            file.write(
                segment(b"ZISRAWSUBBLOCK", (struct.pack("<iiq", 0, 0, len(plane)) + entry).ljust(256, b"\0") + plane)
            )
        directory = file.tell()
        file.write(segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries)))
        metadata = file.tell()
        names = "".join(f'<Channel Id="Channel:{n}" Name="{name}"/>' for n, name in enumerate(CHANNELS[:channels]))
        wells = "".join(f'<Scene Index="{scene}" Name="{well(scene)}"/>' for scene in range(scenes))
        lengths = zip("XYZ", SPACING, strict=True)
        scaling = "".join(f'<Distance Id="{axis}"><Value>{length}e-6</Value></Distance>' for axis, length in lengths)
        xml = (
            f"<ImageDocument><Metadata><Information><Image><Dimensions><Channels>{names}</Channels>"
            f"<S><Scenes>{wells}</Scenes></S></Dimensions></Image></Information>"
            f"<Scaling><Items>{scaling}</Items></Scaling></Metadata></ImageDocument>"
        ).encode()
        file.write(segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(xml), 0) + xml))
        file.seek(0)
        file.write(
            segment(b"ZISRAWFILE", struct.pack("<ii8x32xiqqiq", 1, 0, 0, directory, metadata, 0, 0).ljust(512, b"\0"))
        )


def write_lif(path, pixels):
    scenes, frames, depth, height, width, channels = pixels.shape
    plane = 2 * height * width
    strides = 2, 2 * width, plane * channels, plane * channels * depth
    dimensions = "".join(
        f'<DimensionDescription DimID="{number}" NumberOfElements="{count}" Origin="0" Length="{step * (count - 1)}e-6"'
        f' Unit="m" BitInc="0" BytesInc="{stride}"/>'
        for number, count, step, stride in zip(
            (1, 2, 3, 4), (width, height, depth, frames), (*SPACING, 1), strides, strict=True
        )
    )
    dyes = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" NameOfMeasuredQuantity="" Min="0" Max="65535"'
        f' Unit="" LUTName="Gray" IsLUTInverted="0" BytesInc="{n * plane}" BitInc="0">'
        f"<ChannelProperty><Key>DyeName</Key><Value>Leica/{name}</Value></ChannelProperty></ChannelDescription>"
        for n, name in enumerate(CHANNELS[:channels])
    )
    series = "".join(
        f'<Element Name="{well(scene)}"><Data><Image><ImageDescription><Channels>{dyes}</Channels>'
        f"<Dimensions>{dimensions}</Dimensions></ImageDescription></Image></Data>"
        f'<Memory Size="{pixels[0].nbytes}" MemoryBlockID="MemBlock_{scene}"/></Element>'
        for scene in range(scenes)
    )
    xml = (
        f'<LMSDataContainerHeader Version="2"><Element Name="plate"><Children>{series}</Children></Element>'
        "</LMSDataContainerHeader>"
    )
    with path.open("wb") as file:
        file.write(struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le"))
        for scene, own in enumerate(pixels):
            name = f"MemBlock_{scene}"
            file.write(struct.pack("<IIBQBI", 0x70, 2 * len(name) + 14, 0x2A, own.nbytes, 0x2A, len(name)))
            file.write(name.encode("utf-16-le") + np.moveaxis(own, 4, 2).tobytes())


def _lite(name, value):
    """Nikon's binary form of a dictionary."""
    label = (name + "\0").encode("utf-16-le")
    kind = {bool: 1, int: 3, float: 6, str: 8, dict: 11}[type(value)]
    head = struct.pack("BB", kind, len(name) + 1) + label
    if isinstance(value, dict):
        items = b"".join(_lite(*item) for item in value.items())
        return head + struct.pack("<IQ", len(value), len(head) + 12 + len(items)) + items + bytes(8 * len(value))
    if isinstance(value, str):
        return head + (value + "\0").encode("utf-16-le")
    return head + struct.pack({1: "?", 3: "<I", 6: "<d"}[kind], value)


def write_nd2(path, pixels, *, colour=False):
    scenes, frames, depth, height, width, channels = pixels.shape
    attributes = {"uiWidth": width, "uiHeight": height, "uiComp": channels, "uiWidthBytes": 2 * width * channels}
    attributes |= {"uiBpcInMemory": 16, "uiBpcSignificant": 16, "uiSequenceCount": scenes * frames * depth}
    planes = {f"a{n}": {"sDescription": name, "uiCompCount": 1} for n, name in enumerate(CHANNELS[:channels])}
    planes = {"a0": {"sDescription": "Brightfield", "uiCompCount": 3}} if colour else planes
    planes = {key: plane | {"pFluorescentProbe": {"m_sName": "dye"}} for key, plane in planes.items()}
    picture = {"bCalibrated": True, "dCalibration": SPACING[0]}
    picture |= {"sPicturePlanes": {"uiCount": len(planes), "sPlaneNew": planes}}
    timing = {"dStart": 0.0, "dPeriod": 100.0, "dDuration": 100.0 * frames}
    points = {f"i{scene:010}": {"dPosName": well(scene)} for scene in range(scenes)}
    loop = {"eType": 4, "uLoopPars": {"uiCount": depth, "dZStep": SPACING[2]}}
    loop = {"eType": 2, "uLoopPars": {"Points": points}, "ppNextLevelEx": {"i0000000000": loop}}
    loop = {"eType": 1, "uLoopPars": {"uiCount": frames, **timing}, "ppNextLevelEx": {"i0000000000": loop}}
    places = []
    with path.open("wb") as file:

        def chunk(name, content, room=0):
            places.append(name + struct.pack("<QQ", file.tell(), len(content)))
            name = name.ljust(room, b"\0")
            file.write(struct.pack("<IIQ", 0x0ABECEDA, len(name), len(content)) + name + content)

        chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"))
        chunk(b"ImageAttributesLV!", _lite("SLxImageAttributes", attributes))
        chunk(b"ImageMetadataSeqLV|0!", _lite("SLxPictureMetadata", picture))
        chunk(b"ImageMetadataLV!", _lite("SLxExperiment", loop))
        for number, (frame, scene, index) in enumerate(np.ndindex(frames, scenes, depth)):
            chunk(b"ImageDataSeq|%d!" % number, bytes(8) + pixels[scene, frame, index].tobytes(), 4072)
        end = b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", file.tell())
        chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", b"".join(places[1:]) + end)


def write_zarr(path, pixels, *, version=3, chunk=512):
    """A plate with a well for each scene, and a pyramid of two levels."""
    import zarr

    def described(**metadata):
        return {"ome": {"version": "0.5", **metadata}} if version == 3 else metadata

    plate = zarr.open_group(path, mode="w", zarr_format=version, attributes=described(plate={}))
    axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    x, y, z = SPACING
    datasets = [
        {"path": str(n), "coordinateTransformations": [{"type": "scale", "scale": [1, 1, z, y * 2**n, x * 2**n]}]}
        for n in range(2)
    ]
    omero = {"channels": [{"label": name} for name in CHANNELS[: pixels.shape[5]]]}
    for scene, own in enumerate(np.moveaxis(pixels, 5, 2)):
        metadata = described(multiscales=[{"axes": axes, "datasets": datasets}], omero=omero)
        field = plate.create_group(f"B/{scene + 2}/0", attributes=metadata)
        for n in range(2):
            field.create_array(str(n), data=own[..., :: 2**n, :: 2**n], chunks=(1, 1, 1, chunk, chunk))


def write_ome_tiff(path, pixels, **options):
    import tifffile

    with tifffile.TiffWriter(path, ome=True) as file:
        for scene, own in enumerate(np.moveaxis(pixels, 5, 3)):
            metadata = {"axes": "TZCYX", "Name": well(scene), "Channel": {"Name": CHANNELS[: pixels.shape[5]]}}
            metadata |= {f"PhysicalSize{axis}": length for axis, length in zip("XYZ", SPACING, strict=True)}
            file.write(own, photometric="minisblack", metadata=metadata, **options)


def write_rtstruct(path, structures, series="1.2.3"):
    """``structures`` has each name's contours, as rows of LPS millimetres. One of a single row is a point."""
    import pydicom

    def item(**fields):
        data = pydicom.Dataset()
        data.update(fields)
        return data

    def contour(points):
        kind = "CLOSED_PLANAR" if len(points) > 1 else "POINT"
        return item(ContourGeometricType=kind, ContourData=np.round(points, 3).ravel().tolist())

    study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=series)])
    data = item(
        SOPClassUID=pydicom.uid.RTStructureSetStorage,
        SOPInstanceUID=pydicom.uid.generate_uid(),
        Modality="RTSTRUCT",
        ReferencedFrameOfReferenceSequence=[item(RTReferencedStudySequence=[study])],
        StructureSetROISequence=[item(ROINumber=n, ROIName=name) for n, name in enumerate(structures, 1)],
        ROIContourSequence=[
            item(ReferencedROINumber=n, ContourSequence=list(map(contour, contours)))
            for n, contours in enumerate(structures.values(), 1)
        ],
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, implicit_vr=True, enforce_file_format=True)
    return path
