"""What instruments write, against the picture that each file was made from."""

import base64
import io

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageOps, PngImagePlugin

from fgdg import FgdgError
from fgdg.data import read_image
from fgdg.formats.files import plain
from fgdg.images.reading import UnreadableImage, as_image, fit_rendering
from fgdg.images.rendering import Rendering

RGB = np.random.default_rng(0).integers(0, 256, (20, 24, 3)).astype(np.uint8)
WIDE, PLANES, GREY = RGB.astype(np.uint16), np.moveaxis(RGB, -1, 0), RGB[..., :1].repeat(3, -1)
WIDE_PLANES, FOUR = PLANES.astype(np.uint16), np.dstack([RGB, RGB[::-1, :, 0]])
HEIC = """
AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAaFtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAADRpbG9jAAAAAERA
AAIAAQAAAAABxQABAAAAAAAAADAAAgAAAAAB9QABAAAAAAAAACQAAAA4aWluZgAAAAAAAgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZlAgAAAQAC
AABFeGlmAAAAAA5waXRtAAAAAAABAAAA4GlwcnAAAADAaXBjbwAAAHhodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAA
AAMAAAMAHroCQGEAAQArQgEBA3AAAAMAkAAAAwAAAwAeoBAgQWW6kkprm4CGgwIAAAMAMgAAAwACEGIAAQAHRAHBcrAiQAAAABNjb2xybmNseAABAA0A
BoAAAAAUaXNwZQAAAAAAAACAAAAAQAAAABBwaXhpAAAAAAMICAgAAAAJaXJvdAMAAAAYaXBtYQAAAAAAAAABAAEFgQIDBIUAAAAaaXJlZgAAAAAAAAAO
Y2RzYwACAAEAAQAAAFxtZGF0AAAALCgBrxOA5TPAn//wUqP/3Ws8Pwd4rVD0VzB//eeMR/QNY//F5E9s3P/tU+LMAAAABkV4aWYAAE1NACoAAAAIAAEB
EgADAAAAAQAGAAAAAAAA
"""
NAMED = "".join(f'<Item sample="{n}" role="description">{c}</Item>' for n, c in enumerate(["blue", "green", "Red"]))


def tiff(folder, values, name="a.tif", **options):
    tifffile.imwrite(folder / name, values, **options)
    return folder / name


def distance(image, expected):
    assert image.mode == "RGB"
    return np.abs(np.asarray(image, int) - expected).max()


TIFFS = {
    "8 bits in 16": (WIDE, {}, RGB),
    "10 bits": (WIDE * 4, {}, RGB),
    "12 bits": (WIDE * 16, {}, RGB),
    "12 bits packed": (WIDE[..., 0] * 16, {"bitspersample": 12}, GREY),
    "14 bits, big-endian": (WIDE * 64, {"byteorder": ">"}, RGB),
    "planar": (WIDE_PLANES * 257, {"photometric": "rgb", "planarconfig": "separate"}, RGB),
    "tiled BigTIFF": (WIDE * 16, {"tile": (16, 16), "bigtiff": True, "compression": "lzw"}, RGB),
    "white is zero": (65535 - WIDE[..., 0] * 257, {"photometric": "miniswhite"}, GREY),
    "ImageJ": (PLANES, {"imagej": True, "metadata": {"axes": "CYX"}}, RGB),
    "ImageJ slices": (np.stack([PLANES // 2, PLANES]), {"imagej": True, "metadata": {"axes": "ZCYX"}}, RGB),
    "two channels": (PLANES[:2], {"imagej": True, "metadata": {"axes": "CYX"}}, RGB * [1, 1, 0]),
    "OME frames": (
        np.stack([WIDE_PLANES, WIDE_PLANES // 2]) * 16,
        {"ome": True, "photometric": "minisblack", "metadata": {"axes": "TCYX"}},
        RGB,
    ),
    "bare pages": (PLANES, {"photometric": "minisblack", "metadata": None}, RGB),
    "an array with its bands last": (np.dstack([WIDE, WIDE[..., :2]]) * 16, {}, RGB),
    "a hyperspectral array": (np.dstack([WIDE] * 6) * 16, {}, RGB),
    "ImageJ with a palette": (PLANES, {"imagej": True, "colormap": np.zeros((3, 256), "u2")}, RGB),
    "planar inks": (
        np.concatenate([65535 - WIDE_PLANES * 257, 0 * WIDE_PLANES[:1]]),
        {"photometric": "separated", "planarconfig": "separate"},
        RGB,
    ),
    "complex": (RGB[..., 0].astype("c8") * 1j, {}, GREY),
    "colour pages": (np.stack([RGB, RGB // 2]), {"metadata": None}, RGB),
    "infrared called alpha": (FOUR, {}, RGB),
    "six bands": (np.dstack([WIDE, WIDE]) * 16, {"photometric": "minisblack", "planarconfig": "contig"}, RGB),
    "named bands": (FOUR[..., [2, 1, 0, 3]], {"extratags": [(42112, "s", 0, NAMED)]}, RGB),
    "float": ((RGB / 255).astype("f4"), {"photometric": "rgb"}, RGB),
    "half float": ((RGB / 255).astype("f2"), {"photometric": "rgb"}, RGB),
    "double to 255": (RGB.astype("f8"), {"photometric": "rgb"}, RGB),
    "signed": (RGB[..., 0].astype("i2") * 8 - 1000, {}, GREY),
    "signed bytes": ((RGB[..., 0] - 128).view("i1"), {}, GREY),
    "32 bits": (RGB[..., 0].astype("u4") << 20, {}, GREY),
    "centikelvin": (WIDE[..., 0] * 4 + 29_000, {}, GREY),
    "celsius": (RGB[..., 0].astype("f4") / 16 + 20, {}, GREY),
}


@pytest.mark.parametrize("name", TIFFS)
def test_a_tiff_gives_the_picture_that_it_was_made_from(tmp_path, name):
    values, options, expected = TIFFS[name]
    path = tiff(tmp_path, values, **options)
    assert distance(read_image(path), expected) <= 2
    assert distance(read_image(path, rendering=fit_rendering([path])), expected) <= 2


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("ImageJ slices", "2 slices, of which the maximum"),
        ("OME frames", "2 frames, of which the first"),
        ("bare pages", "3 pages, which are taken for bands"),
        ("six bands", "6 bands, and 1, 2 and 3 are shown"),
        ("12 bits", "from 0 to 4095"),
        ("ImageJ", ""),
    ],
)
def test_what_is_left_out_or_assumed_is_said(tmp_path, warned, name, note):
    read_image(tiff(tmp_path, TIFFS[name][0], **TIFFS[name][1]))
    assert note in warned() and bool(note) == bool(warned())


@pytest.mark.parametrize(
    ("kind", "missing", "tag"),
    [
        ("f4", np.nan, None),
        ("f4", -np.inf, None),
        ("f4", -3.4e38, None),
        ("i2", -9999, None),
        ("f4", -999, None),
        ("u2", 777, "777"),
    ],
)
def test_missing_pixels_are_black_and_do_not_widen_the_range(tmp_path, kind, missing, tag):
    values, expected = RGB[..., 0].astype(kind) + 20_000, GREY.copy()
    values[:3], expected[:3] = missing, 0
    assert distance(read_image(tiff(tmp_path, values, extratags=[(42113, "s", 0, tag)] if tag else [])), expected) <= 2


@pytest.mark.parametrize("suffix", ["png", "jp2", "jxl", "ppm", "jpg"])
def test_twelve_bit_colour_in_other_formats(tmp_path, suffix):
    encode = {
        "png": imagecodecs.png_encode,
        "jp2": imagecodecs.jpeg2k_encode,
        "jxl": lambda values: imagecodecs.jpegxl_encode(values, lossless=True),
        "jpg": lambda values: imagecodecs.jpeg8_encode(values, lossless=True, bitspersample=12),
        "ppm": lambda values: b"P6\n# a scanner\n24 20\n65535\n" + values.astype(">u2").tobytes(),
    }[suffix]
    (tmp_path / f"a.{suffix}").write_bytes(encode(WIDE * 16))
    assert distance(read_image(tmp_path / f"a.{suffix}"), RGB) <= 1


def test_a_phones_heic_is_upright(tmp_path):
    """It is stored 128 pixels wide, red on the left and blue on the right, with a quarter turn to be applied."""
    (tmp_path / "a.HEIC").write_bytes(base64.b64decode(HEIC))
    image = read_image(tmp_path / "a.HEIC")
    assert image.size == (64, 128)
    assert distance(image.resize((1, 2), Image.Resampling.NEAREST), [[[200, 30, 30]], [[30, 30, 200]]]) <= 3


def test_an_avif_is_read(tmp_path):
    Image.new("RGB", (16, 16), (200, 30, 30)).save(tmp_path / "a.avif")
    assert distance(read_image(tmp_path / "a.avif"), (200, 30, 30)) <= 3


def test_channels_that_were_written_one_by_one_are_bands(tmp_path):
    for plane in PLANES:
        path = tiff(tmp_path, plane, append=True)
    assert distance(read_image(path), RGB) == 0


def test_whole_ranges_and_ordinary_tiffs_give_pillows_pixels(tmp_path, warned):
    deep = np.random.default_rng(1).integers(0, 65536, RGB.shape).astype(np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(deep))
    Image.fromarray(RGB).save(tmp_path / "jpeg.tif", compression="jpeg")
    for path in (tmp_path / "a.png", tmp_path / "jpeg.tif", tiff(tmp_path, deep)):
        assert distance(read_image(path), np.asarray(Image.open(path).convert("RGB"))) == 0
    cut_out = tiff(tmp_path, np.dstack([RGB, np.where(RGB[..., 0] > 99, 255, 0).astype(np.uint8)]))
    assert distance(read_image(cut_out), np.where(GREY > 99, RGB, 255)) == 0
    assert not warned()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_is_turned_as_pillow_turns_a_picture(tmp_path, orientation):
    picture = Image.fromarray(RGB)
    picture.getexif()[0x0112] = orientation
    path = tiff(tmp_path, WIDE * 257, extratags=[(274, "H", 1, orientation)])
    assert distance(read_image(path), np.asarray(ImageOps.exif_transpose(picture))) == 0


def test_one_fitted_range_keeps_a_darker_image_darker_and_is_stored(tmp_path, warned):
    sources = [tiff(tmp_path, WIDE * 16, "bright.tif"), tiff(tmp_path, WIDE * 8, "dim.tif")]
    rendering = Rendering.stored(plain(fit_rendering([*sources, tmp_path / "photo.jpg"], bands=[3, 2, 1])))
    assert repr(rendering) == repr(Rendering((3, 2, 1), {"integer": (0, 4095)}))
    assert distance(read_image(sources[1], rendering=rendering), RGB[..., ::-1] / 2) <= 1
    assert distance(as_image(WIDE * 8, rendering), RGB[..., ::-1] / 2) <= 1
    assert not warned()
    for factor, looks in ((1, "black"), (257, "white")):
        read_image(tiff(tmp_path, WIDE * factor, f"{looks}.tif"), rendering=rendering)
        assert f"{looks}.tif looks {looks}" in warned()
    assert distance(read_image(sources[1], rendering=fit_rendering(sources, value_range="image")), RGB) <= 2
    assert distance(read_image(sources[0], rendering=fit_rendering(sources, value_range=(0, 8160))), RGB / 2) <= 1
    assert distance(read_image(sources[0], rendering=Rendering.stored({})), RGB // 16) == 0


def test_a_few_bright_images_do_not_darken_the_rest(tmp_path):
    paths = [tiff(tmp_path, WIDE * 16, f"{number}.tif") for number in range(9)] + [tiff(tmp_path, WIDE * 257)]
    assert distance(read_image(paths[0], rendering=fit_rendering(paths)), RGB) <= 2


def test_an_image_that_its_bright_spots_flatten_is_named_with_a_better_range(tmp_path, warned):
    values = WIDE * 4
    values[0, :15] = WIDE[0, :15] * 250
    read_image(path := tiff(tmp_path, values), rendering=fit_rendering([path]))
    assert "is mostly flat" in warned() and "value_range" in warned()


def test_a_png_may_have_a_long_note_or_an_unused_alpha(tmp_path):
    (note := PngImagePlugin.PngInfo()).add_text("history", "x" * 2_000_000, zip=True)
    Image.fromarray(RGB).save(tmp_path / "a.png", pnginfo=note)
    Image.fromarray(FOUR * np.uint8([1, 1, 1, 0])).save(tmp_path / "b.png")
    assert [distance(read_image(tmp_path / name), RGB) for name in ("a.png", "b.png")] == [0, 0]


def test_a_weak_stain_gets_a_range_of_its_own(tmp_path, warned):
    def stack(*factors):
        values = WIDE_PLANES * np.array(factors, np.uint16)[:, None, None]
        return tiff(tmp_path, values, f"{factors}.tif", imagej=True, metadata={"axes": "CYX"})

    rendering = Rendering.stored(plain(fit_rendering([stack(257, 4, 16)])))
    assert rendering.ranges == {"integer": [0, 65535, 0, 1023, 0, 4095]}
    assert distance(read_image(stack(257, 2, 0), rendering=rendering), RGB * [1, 0.5, 0]) <= 1
    assert not warned()
    read_image(stack(1, 0, 1), rendering=rendering)
    assert "looks black" in warned()


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"bands": [0]}, "from 1"), ({"bands": [5, 2, 1]}, "at most 4"), ({"value_range": (9, 1)}, "black and of white")],
)
def test_settings_that_cannot_apply_are_refused(tmp_path, settings, message):
    with pytest.raises(FgdgError, match=message):
        fit_rendering([tiff(tmp_path, FOUR)], **settings)


@pytest.mark.parametrize(
    ("values", "note"),
    [(RGB // 64, "is black"), (RGB // 12 + 200, "is flat"), (np.dstack([RGB, RGB[..., 0] // 2 + 1]), "is faded")],
)
def test_an_ordinary_picture_that_shows_nothing_is_warned_of_a_few_times(tmp_path, warned, values, note):
    rendering = Rendering()
    for number in [*range(9), 0]:
        Image.fromarray(values).save(tmp_path / f"{number}.png")
        read_image(tmp_path / f"{number}.png", rendering=rendering)
    assert f"0.png {note}" in warned().replace("is mostly half transparent, and so ", "")
    assert len(set(warned().splitlines())) == 4


@pytest.mark.parametrize(
    "image",
    [Image.fromarray(RGB), RGB, PLANES, RGB.astype(int), RGB / 255, torch.tensor(PLANES), torch.tensor(PLANES) / 255],
)
def test_pictures_arrays_and_tensors_are_one_image(image):
    assert distance(as_image(image), RGB) == 0


def test_a_dark_tensor_stays_dark_and_a_batch_is_refused():
    assert distance(as_image(torch.tensor(PLANES // 8) / 255), RGB // 8) == 0
    with pytest.raises(UnreadableImage, match=r"shape \(2, 3, 8, 8\)"):
        as_image(torch.zeros(2, 3, 8, 8))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_and_nothing_else(tmp_path, options):
    Image.fromarray(RGB).resize((96, 80)).save(stream := io.BytesIO(), "JPEG", quality=90, **options)
    whole, path = stream.getvalue(), tmp_path / "a.jpg"
    for content in (whole[:-1], whole[:-2], whole[:-2] + b"\xff" * 500):
        path.write_bytes(content)
        assert distance(read_image(path), np.asarray(Image.open(stream))) == 0
    markers = [place for place in range(300, len(whole) - 2) if whole[place] == 0xFF and whole[place + 1]]
    for end in [*markers, *range(300, len(whole) - 40, 97)]:
        for padding in (b"", bytes(len(whole))):  # A download that was broken off may have its full size.
            path.write_bytes(whole[:end] + padding)
            with pytest.raises(UnreadableImage):
                read_image(path)
    path.write_bytes(whole + bytes(500))
    assert distance(read_image(path), np.asarray(Image.open(stream))) == 0


@pytest.mark.parametrize("name", ["12 bits", "ImageJ", "tiled BigTIFF", "OME frames"])
def test_a_cut_tiff_is_refused(tmp_path, name):
    path = tiff(tmp_path, TIFFS[name][0], **TIFFS[name][1])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(UnreadableImage):
        read_image(path)


def test_an_imagej_stack_that_lists_only_its_first_plane_is_read_whole_or_refused(tmp_path):
    path = tiff(tmp_path, PLANES, imagej=True, truncate=True, metadata={"axes": "CYX"})
    assert distance(read_image(path), RGB) == 0
    whole = path.read_bytes()
    for end in range(len(whole) - 1, 0, -97):
        path.write_bytes(whole[:end])
        with pytest.raises(UnreadableImage):
            read_image(path)


def test_a_picture_in_memory_is_turned_upright_and_left_as_it_was(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RGB).save(tmp_path / "a.png", exif=exif)
    with Image.open(tmp_path / "a.png") as picture:
        assert distance(as_image(picture), np.rot90(RGB, -1)) == 0
        assert distance(picture, RGB) == 0
