import os

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps

from fgdg.images.reading import UnreadableImage, find_unreadable, read_image
from fgdg.images.walking import list_images

RED, GREY = (200, 30, 30), (120, 120, 120)


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        ("grey.jpg", Image.new("L", (8, 6), 120), GREY),
        ("bits.png", Image.new("1", (8, 6), 1), (255, 255, 255)),
        ("palette.png", Image.new("RGB", (8, 6), RED).quantize(), RED),
        ("palette.gif", Image.new("RGB", (8, 6), RED).quantize(), RED),
        ("opaque.png", Image.new("RGBA", (8, 6), (*RED, 255)), RED),
        ("clear.png", Image.new("RGBA", (8, 6), (0, 0, 0, 0)), (255, 255, 255)),
        ("half clear.png", Image.new("LA", (8, 6), (0, 135)), GREY),
        ("cmyk.jpg", Image.new("RGB", (8, 6), RED).convert("CMYK"), RED),
        ("cmyk.tif", Image.new("RGB", (8, 6), RED).convert("CMYK"), RED),
        ("deep.png", Image.fromarray(np.full((6, 8), 120 * 257, np.uint16)), GREY),
        ("deep.tiff", Image.fromarray(np.full((6, 8), 120 * 257, ">u2")), GREY),
        ("float.tif", Image.new("F", (8, 6), 120 / 255), GREY),
        ("é té.WEBP", Image.new("RGB", (8, 6), RED), RED),
    ],
)
def test_every_kind_of_image_keeps_its_colour(tmp_path, name, image, colour):
    image.save(tmp_path / name)
    assert list_images(tmp_path) == [name]
    read = read_image(tmp_path / name, least_side=6)
    assert (read.mode, read.size) == ("RGB", (8, 6))
    assert np.abs(np.asarray(read, int) - colour).max() <= 3


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_exif_rotation_is_applied_once(tmp_path, suffix):
    upright = Image.new("L", (32, 64))
    upright.paste(255, (0, 0, 32, 32))
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).convert("RGB").save(tmp_path / f"a.{suffix}", exif=exif)
    read = read_image(tmp_path / f"a.{suffix}")
    assert read.size == (32, 64)
    assert read.getpixel((16, 8))[0] > 240 > 15 > read.getpixel((16, 56))[0]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_every_orientation_of_a_grey_image(tmp_path, suffix, orientation):
    image = Image.effect_noise((6, 4), 60)
    image.getexif()[0x0112] = orientation
    image.save(tmp_path / f"a.{suffix}", exif=image.getexif())
    assert np.array_equal(read_image(tmp_path / f"a.{suffix}"), ImageOps.exif_transpose(image).convert("RGB"))


def test_broken_metadata_does_not_cost_a_good_image(tmp_path):
    Image.new("RGB", (8, 6), RED).save(tmp_path / "a.png", exif=b"Exif\0\0junk junk junk")
    assert read_image(tmp_path / "a.png").getpixel((0, 0)) == RED


def test_a_large_jpeg_is_decoded_no_larger_than_needed(tmp_path):
    Image.new("RGB", (1600, 1200)).save(tmp_path / "a.jpg")
    sizes = [read_image(tmp_path / "a.jpg", side).size for side in (150, 151, None)]
    assert sizes == [(200, 150), (400, 300), (1600, 1200)]


def test_unreadable_files_are_named_with_the_reason(tmp_path):
    Image.effect_noise((256, 256), 60).save(tmp_path / "good.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "good.jpg").read_bytes()[:-2000])
    (tmp_path / "page.jpg").write_text("<html>")
    reasons = {"cut.jpg": "truncated", "page.jpg": "not an image", "gone.jpg": "No such file"}
    found = find_unreadable([tmp_path / name for name in ["good.jpg", *reasons]])
    assert [path.name for path in found] == list(reasons)
    for path, message in found.items():
        assert str(path) in message and reasons[path.name] in message


def test_the_pixel_limit_is_stated(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 14000 14000 255\n")
    with pytest.raises(UnreadableImage, match="limit of 178,956,970 pixels"):
        read_image(tmp_path / "huge.pgm")


@pytest.mark.parametrize("container", [False, True])
@pytest.mark.parametrize("shape", [(16, 24), (40, 8), (30, 30), (90, 160), (33, 700), (600, 7), (50, 60), (9000, 1)])
def test_jpeg_xl_has_the_same_limit(tmp_path, monkeypatch, shape, container):
    values = np.zeros(shape, np.uint8)
    (tmp_path / "a.jxl").write_bytes(imagecodecs.jpegxl_encode(values, effort=1, usecontainer=container))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", values.size // 2)
    assert read_image(tmp_path / "a.jxl").size == shape[::-1]
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", values.size // 2 - 1)
    with pytest.raises(UnreadableImage, match="limit"):
        read_image(tmp_path / "a.jxl")


def test_a_downloaded_image_is_known_by_its_content(tmp_path):
    names = ["a.jpg%3Fsize=2", "a.jpg.1", "a.jpg@1500", "asset7", *["get.php?id=3"] * (os.name != "nt")]
    for name in [*names, "a.jpg_original", "a.bak"]:
        Image.new("RGB", (8, 6), RED).save(tmp_path / name, "JPEG")
    (tmp_path / "LICENSE").write_text("BM is how a bitmap begins")
    assert list_images(tmp_path) == names
    assert {read_image(tmp_path / name).size for name in names} == {(8, 6)}


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_never_opened(tmp_path, warned):
    for name in ("a.jpg", "b"):
        os.mkfifo(tmp_path / name)
    (tmp_path / "c.jpg").symlink_to(tmp_path / "a.jpg")
    assert list_images(tmp_path) == []
    assert "pipes or devices: a.jpg, b, c.jpg" in warned()
    with pytest.raises(UnreadableImage, match="a pipe"):
        read_image(tmp_path / "a.jpg")
