"""Pictures with enough detail to be told apart, as cameras and detectors leave them."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import av
import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base


def scene(seed, side=96):
    """Blotches of two sizes."""
    generator = np.random.default_rng(seed)
    coarse, fine = (
        Image.fromarray(generator.integers(0, 256, (cells, cells, 3), np.uint8)).resize((side, side), Image.BICUBIC)
        for cells in (4, 12)
    )
    return Image.blend(coarse, fine, 0.35)


def save(image, path, second=None, model="HC600", serial=None):
    """With `second`, the file has a camera and a time."""
    exif = Image.Exif()
    if second is not None:
        exif[Base.Model] = model
        taken = datetime(2024, 5, 1) + timedelta(seconds=second)
        exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = f"{taken:%Y:%m:%d %H:%M:%S}"
        if serial:
            exif.get_ifd(IFD.Exif)[Base.BodySerialNumber] = serial
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=92, exif=exif)
    return Path(path)


def film(images, path, rate=2):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg2video" if str(path).endswith(".mts") else "mpeg4", rate)
        stream.width, stream.height = images[0].size
        stream.gop_size = 5
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return Path(path)


def box(category="1", conf=0.9, bbox=(0, 0, 0.5, 1), **more):
    return {"category": category, "conf": conf, "bbox": list(bbox), **more}


def detected(file, boxes, **content):
    """MegaDetector's file, from the boxes of each name."""
    images = [{"file": name, "detections": own} for name, own in boxes.items()]
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(json.dumps({"images": images, **content}))
    return Path(file)
