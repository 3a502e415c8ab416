import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from pmlbench.data.images import ImageFiles
from pmlbench.errors import InputError

RUN = ["run", "--dataset", "set", "--backbone", "random-patches", "--method", "ridge", "--seeds", 1, "--folds", 2]
RUN += ["--noise", "uniform:0.2"]
SHARES = np.random.default_rng(0).random((12, 16, 16))  # of the way from black to white

pytestmark = pytest.mark.usefixtures("in_process")


def folder_of(arrays, suffix=".tif"):
    Path("set").mkdir()
    paths = [Path("set", f"{index}{suffix}") for index in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        path.write_bytes(array) if isinstance(array, bytes) else Image.fromarray(array).save(path)
    lines = [f"{path.name},{index % 2},{int(index % 3 > 0)}\n" for index, path in enumerate(paths)]
    Path("set/labels.csv").write_text("file,a,b\n" + "".join(lines))
    return paths


def with_pixel(arrays, value, images=slice(None)):
    arrays = arrays.copy()
    arrays[images, 0, 0] = value
    return arrays


def png(width, height, bits, colour, rows):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, colour, 0, 0, 0))
    packer = zlib.compressobj(1)
    body = b"".join(packer.compress(b"\0" + row) for row in rows) + packer.flush()
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", body) + chunk(b"IEND", b"")


def colour_png(values):
    return png(16, 16, 16, 2, [np.repeat(row, 3).astype(">u2").tobytes() for row in values])


@pytest.mark.parametrize(("kind", "white"), [(np.float32, 1), (np.uint16, 65535), (np.int32, 65535)])
def test_a_value_is_the_same_grey_in_a_dim_image_as_in_a_bright_one(cli, kind, white):
    shares = SHARES * np.linspace(0.02, 1, 12)[:, None, None]
    paths = folder_of((shares * white).astype(kind))

    np.testing.assert_allclose(ImageFiles(paths).read(range(12), 16)[..., 0], shares * 255, atol=0.51)
    assert cli(*RUN).status == 0


def test_no_data_is_black():
    paths = folder_of([np.array([[np.nan, 0.2]], np.float32), np.full((1, 2), np.nan, np.float32)])

    assert [np.asarray(ImageFiles(paths).open(row))[0, :, 0].tolist() for row in (0, 1)] == [[0, 51], [0, 0]]


REFUSED = {
    "decibels": ((SHARES * 20 - 25).astype(np.float32), "0.tif has values from -24.9"),
    "one bright pixel": (with_pixel((SHARES * 0.8).astype(np.float32), 1.02, [5, 7]), "to 1.02, but floats"),
    "floats to 255": ((SHARES * 255).astype(np.float32), "(12 of 12 images)"),
    "infinity": (with_pixel(SHARES.astype(np.float32), np.inf, 3), "3.tif has values"),
    "beyond 16 bits": ((SHARES * 10**6).astype(np.int32), "integers must lie from 0 (black) to 65535"),
    "a mark for no data": (with_pixel((SHARES * 60000).astype(np.int32), -9999, 2), "2.tif has values from -9999"),
    "8 bits in 32": ((SHARES * 255).astype(np.int32), "8-bit values"),
    "12 bits, with a hot pixel": (with_pixel((SHARES * 4095).astype(np.uint16), 65535), "0.tif and 11 more"),
    "a narrow band": ((29000 + SHARES * 900).astype(np.uint16), "within 20 of 256"),
    "tiny floats": ((SHARES / 1000).astype(np.float32), "within 20 of 256"),
    "12-bit colour": ([*map(colour_png, SHARES * 4095)], "within 20 of 256"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_values_that_the_fixed_scale_cannot_show_are_refused_and_never_skipped(cli, case):
    arrays, said = REFUSED[case]
    folder_of(arrays)

    result = cli(*RUN, "--skip-broken")

    assert result.status == 2
    assert said in result.err
    assert "all with one scale" in result.err


def test_an_image_beyond_the_scale_is_refused_when_it_is_opened_alone():
    with pytest.raises(InputError, match=r"0\.tif has values from -7 to -7"):
        ImageFiles(folder_of([np.full((2, 2), -7, np.float32)])).open(0)


def directory(order, tags):
    """Return the start of a TIFF or of EXIF, from tags, their types, counts and values of at most four bytes."""
    entries = [struct.pack(f"{order}HHI4s", *tag) for tag in tags]
    start = (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(f"{order}IH", 8, len(tags))
    return start + b"".join(entries) + bytes(4)


@pytest.mark.parametrize(
    ("order", "tags"),
    [("<", {258: 8, 339: 2}), ("<", {258: 16, 262: 2, 277: 3, 284: 2}), (">", {258: 32, 259: 8, 339: 3})],
    ids=["signed bytes", "planes", "compressed big-endian floats"],
)
def test_a_tiff_that_pillow_would_misread_is_refused(order, tags):
    tags = sorted(({256: 1, 257: 1, 262: 1, 273: 200, 279: 12} | tags).items())
    start = directory(order, [(tag, 3, 1, struct.pack(f"{order}H", value)) for tag, value in tags])

    with pytest.raises(InputError, match="which Pillow reads wrongly; convert"):
        ImageFiles(folder_of([start.ljust(200, b"\0") + zlib.compress(bytes(4))])).open(0)


TURNED = (0x0112, 3, 1, b"\6")  # to be turned a quarter clockwise
BAD_EXIF = {
    "text for a number": (directory("<", [TURNED, (0x0128, 2, 2, b"x")]), True),
    "a number for text": (directory("<", [(0x010F, 11, 1, b"\0\0\x80?"), TURNED]), True),
    "a byte for the resolution": (directory("<", [TURNED, (0x011A, 7, 1, b"H"), (0x0128, 3, 1, b"\2")]), True),
    "a pointer to nowhere": (directory("<", [TURNED, (0x8769, 4, 1, b"\xff\xff\xff\x7f")]), True),
    "text for the orientation": (directory("<", [(0x0112, 2, 3, b"up")]), False),
    "no directory": (b"not EXIF at all", False),
    "cut short": (b"II*\0", False),
}


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
@pytest.mark.parametrize("case", BAD_EXIF)
def test_malformed_exif_does_not_stop_a_sound_image(case, suffix):
    exif, is_turned = BAD_EXIF[case]
    image, paths = Image.fromarray((SHARES[0, :8] * 255).astype(np.uint8)), [Path(f"bad{suffix}"), Path(f"no{suffix}")]
    image.save(paths[0], exif=b"Exif\0\0" + exif)
    image.save(paths[1])
    images = ImageFiles(paths)

    assert images.faults() == {}
    np.testing.assert_array_equal(images.open(0), np.rot90(images.open(1), -1 if is_turned else 0))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_applied_as_pillow_does(orientation, suffix):
    exif, path = Image.Exif(), Path(f"turned{suffix}")
    exif[0x0112] = orientation
    Image.fromarray(np.arange(18, dtype=np.uint8).reshape(2, 3, 3)).save(path, exif=exif)

    with Image.open(path) as image:
        np.testing.assert_array_equal(ImageFiles([path]).open(0), ImageOps.exif_transpose(image))


def test_a_sound_image_past_the_limit_is_refused_by_the_limit_or_left_out(cli):
    folder_of([*(SHARES * 255).astype(np.uint8), png(30000, 30000, 1, 0, [bytes(3750)] * 30000)], ".png")

    refused, allowed = cli(*RUN), cli(*RUN, "--skip-broken")

    assert (refused.status, allowed.status) == (2, 0)
    assert "12.png has more pixels than the limit of 178,956,970" in refused.err
    assert "scale it down" in refused.err
    assert "broken" not in refused.err + allowed.err


def test_inspect_and_predict_tell_of_an_unsuited_scale_but_one_dark_image_is_scored(cli):
    folder_of((SHARES * 255).astype(np.uint8))
    assert cli("fit", "set", *RUN[3:7], "--out", "model.safetensors").status == 0
    Path("set").rename("fitted")
    folder_of((SHARES * 4095).astype(np.uint16))

    together, alone = (cli("predict", "model.safetensors", path) for path in ("set", "set/0.tif"))

    assert (together.status, alone.status) == (2, 0)
    assert "within 20 of 256" in together.err
    assert "within 20 of 256" in cli("inspect", "set").out


@pytest.mark.parametrize("most", [255, 4095])
def test_a_white_row_of_missing_data_does_not_hide_a_wrong_scale(cli, most):
    arrays = (SHARES * most).astype(np.uint16)
    arrays[:, 0] = 65535
    folder_of(arrays)

    result = cli(*RUN)

    assert (result.status, "8 bits" in result.err) == (2, True)


def test_one_16_bit_file_that_holds_8_bit_values_is_refused(cli):
    folder_of([(shares * (255 if row == 3 else 65535)).astype(np.uint16) for row, shares in enumerate(SHARES)])

    assert "3.tif has 8-bit values" in cli(*RUN).err
