"""Reading a folder of pictures as samples."""

import pickle
import struct

import numpy as np
import pytest
from PIL import ExifTags, Image

import qkit
from support.checks import assert_same
from support.graphs import classifier, integers

f32 = np.float32


@pytest.fixture
def pixels(rng, tmp_path):
    """Those of the one picture in `tmp_path`, which is 6 high and 10 wide."""
    values = integers(rng, np.uint8, 6, 10, 3)
    Image.fromarray(values).save(tmp_path / "picture.png")
    return values


def only(folder, **keywords):
    [sample] = qkit.pictures(folder, **{"layout": "nhwc", "divisor": 1} | keywords)
    return sample


def save_flat(path, level):
    path.parent.mkdir(exist_ok=True)
    Image.new("L", (4, 4), level).save(path, "JPEG" if "jp" in path.suffix.lower() else None)


def levels(samples):
    return [sample[0, 0, 0] for sample in samples]


@pytest.mark.parametrize("keywords", [{}, {"size": 4}, {"mean": 0.485, "deviation": 0.229}])
def test_the_scaling_must_be_stated(tmp_path, pixels, keywords):
    with pytest.raises(qkit.Error, match="say how the model expects pixels to be scaled"):
        qkit.pictures(tmp_path, **keywords)


def test_a_mean_in_pixels_states_the_scaling(tmp_path, pixels):
    assert_same(only(tmp_path, divisor=None, mean=128, deviation=64), (f32(pixels) - 128) / 64)


def test_a_divisor_of_1_gives_raw_pixels(tmp_path, pixels):
    [sample] = qkit.pictures(tmp_path, divisor=1)
    assert_same(sample, f32(pixels).transpose(2, 0, 1))
    assert sample.flags.c_contiguous


def test_scaling_follows_the_order_of_the_channels(tmp_path, pixels):
    mean, deviation = f32([0.1, 0.2, 0.3]), f32([1, 2, 4])
    sample = only(
        tmp_path, channels="bgr", divisor=127.5, offset=-1, mean=mean, deviation=(1, 2, 4)
    )
    assert_same(sample, (f32(pixels[..., ::-1]) / 127.5 - 1 - mean) / deviation)


def test_colour_becomes_grey(tmp_path, pixels):
    luma = pixels @ [[0.299], [0.587], [0.114]]
    np.testing.assert_allclose(only(tmp_path, channels="grey"), luma, atol=0.51)


@pytest.mark.parametrize(("crop", "kept"), [(4, np.s_[1:5, 3:7]), ((2, 7), np.s_[2:4, 1:8])])
def test_crop_keeps_the_centre(tmp_path, pixels, crop, kept):
    assert_same(only(tmp_path, crop=crop), f32(pixels[kept]))


def test_a_height_and_width_stretch(tmp_path, pixels):
    stretched = Image.fromarray(pixels).resize((3, 9), Image.Resampling.BICUBIC)
    assert_same(only(tmp_path, size=(9, 3)), f32(stretched))


def test_one_size_keeps_proportions_and_comes_before_the_crop(tmp_path, pixels):
    assert_same(only(tmp_path, size=6), f32(pixels[:, 2:8]))
    doubled = f32(Image.fromarray(pixels).resize((20, 12), Image.Resampling.BICUBIC))
    assert_same(only(tmp_path, size=12, crop=8), doubled[2:10, 6:14])


def test_a_crop_that_does_not_fit_names_the_picture(tmp_path, pixels):
    with pytest.raises(qkit.Error, match=r"picture\.png: cannot crop 7 by 7 .* from 6 by 10"):
        only(tmp_path, crop=7)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.png", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]
    + [("a.pgm", "L"), ("a.gif", "L"), ("a.tif", "CMYK"), ("a.tif", "I"), ("a.tif", "F")]
    + [(f"a.{suffix}", "RGB") for suffix in ("ppm", "bmp", "tiff", "tga", "pcx")],
)
def test_every_mode_gives_the_same_pixels(rng, tmp_path, name, mode):
    values = integers(rng, np.uint8, 5, 4) // 128 * 255
    picture = Image.fromarray(values).convert(mode)
    if mode.endswith("A"):
        picture.putalpha(77)
    picture.save(tmp_path / name, **({"transparency": bytes([9] * 256)} if mode == "P" else {}))
    assert_same(only(tmp_path), f32(np.dstack([values] * 3)))
    assert_same(only(tmp_path, channels="grey"), f32(values[..., np.newaxis]))


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_jpeg(tmp_path, mode):
    Image.new("RGB", (8, 8), (200, 100, 50)).convert(mode).save(tmp_path / "a.jpg", quality=100)
    np.testing.assert_allclose(only(tmp_path), np.full((8, 8, 3), [200, 100, 50]), atol=2)


def test_webp(tmp_path):
    Image.new("RGB", (2, 2), (200, 100, 50)).save(tmp_path / "a.webp", lossless=True)
    assert_same(only(tmp_path), np.full((2, 2, 3), [200, 100, 50], f32))


@pytest.mark.parametrize("values", [f32([[-3.5, 0.25, 900]]), np.int32([[-7, 1, 100_000]])])
def test_32_bits_stay_as_they_are_stored(tmp_path, values):
    Image.fromarray(values).save(tmp_path / "a.tif")
    assert_same(only(tmp_path, channels="grey")[..., 0], f32(values))


@pytest.mark.parametrize("name", ["a.png", "a.pgm", "a.tif"])
def test_16_bits_keep_their_precision_on_the_same_scale(tmp_path, name):
    values = np.uint16([[0, 1, 300, 65535, 65535, 0]])
    Image.fromarray(values).save(tmp_path / name)
    assert_same(only(tmp_path), np.dstack([f32(values) / 257] * 3))
    resized = only(tmp_path, size=(2, 24), channels="grey")
    assert (resized.shape, resized.min(), resized.max()) == ((2, 24, 1), 0, 255)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_exif_turns_a_picture_upright(tmp_path, name):
    values = np.zeros((8, 16), np.uint8)
    values[:, :8] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # To be turned clockwise.
    Image.fromarray(values).save(tmp_path / name, exif=exif)
    np.testing.assert_allclose(only(tmp_path)[..., 0], np.rot90(values, -1), atol=2)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation(rng, tmp_path, name, orientation):
    values, exif = integers(rng, np.uint8, 3, 5, 3), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(values).save(tmp_path / name, exif=exif)
    upright = values.swapaxes(0, 1) if orientation > 4 else values
    flipped = {2: [1], 3: [0, 1], 4: [0], 6: [1], 7: [0, 1], 8: [0]}.get(orientation, [])
    assert_same(only(tmp_path), f32(np.flip(upright, flipped)))


def test_a_tag_of_the_wrong_type_does_no_harm(tmp_path):
    short, text = 3, 2
    header = struct.pack("<6s2sHIH", b"Exif", b"II", 42, 8, 2)
    tags = struct.pack("<HHII", ExifTags.Base.Orientation, short, 1, 8)
    tags += struct.pack("<HHI4s", ExifTags.Base.YResolution, text, 4, b"300")
    Image.new("RGB", (7, 3)).save(tmp_path / "a.jpg", exif=header + tags + bytes(4))
    assert only(tmp_path).shape == (7, 3, 3)


def test_a_linked_folder_is_read_once(tmp_path):
    save_flat(tmp_path / "data" / "a.png", 1)
    save_flat(tmp_path / "store" / "b.png", 2)
    for name, target in {"cats": "../store", "kittens": "../store", "here": "."}.items():
        (tmp_path / "data" / name).symlink_to(target)
    assert levels(qkit.pictures(tmp_path / "data", divisor=1, recursive=True)) == [1, 2]


def test_pictures_are_sorted_and_strays_passed_over(tmp_path):
    names = ["a.PNG", "b.JPEG", "c.jpg", "d.png/inner.pgm", "e.ppm", ".thumbnails/f.png"]
    for level, name in reversed(list(enumerate(names))):
        save_flat(tmp_path / name, level)
    for stray in ("labels.csv", "labels.h5", "figure.eps", "README", "._a.PNG"):
        (tmp_path / stray).write_text("no picture")
    assert levels(qkit.pictures(tmp_path, divisor=1)) == [0, 1, 2, 4]
    assert levels(qkit.pictures(str(tmp_path), divisor=1, recursive=True)) == [0, 1, 2, 3, 4]


def test_it_is_a_lazy_sequence_that_pickles(tmp_path, monkeypatch):
    for level in range(3):
        save_flat(tmp_path / f"{level}.png", level)
    monkeypatch.chdir(tmp_path)
    samples = qkit.pictures(".", offset=10)
    monkeypatch.chdir(tmp_path.parent)
    save_flat(tmp_path / "2.png", 5)

    assert len(samples) == 3
    assert levels(samples) == levels(samples) == [10, 11, 15]
    assert levels([samples[-1]]) == [15]
    tail = pickle.loads(pickle.dumps(samples[1:]))
    assert levels(tail) == [11, 15]
    assert tail.paths == (tmp_path / "1.png", tmp_path / "2.png")


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.ppm"])
@pytest.mark.parametrize("share", [0, 0.01, 0.7])
def test_a_cut_picture_is_named(rng, tmp_path, name, share):
    path = tmp_path / name
    Image.fromarray(integers(rng, np.uint8, 32, 32, 3)).save(path)
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(qkit.Error, match=name):
        only(tmp_path)


def test_a_folder_without_pictures(tmp_path):
    save_flat(tmp_path / "cats" / "a.png", 0)
    with pytest.raises(qkit.Error, match=r"has no pictures.*recursive=True"):
        qkit.pictures(tmp_path)
    with pytest.raises(qkit.Error, match=r"cannot read .*dogs: No such file"):
        qkit.pictures(tmp_path / "dogs")
    with pytest.raises(qkit.Error, match=r"cannot read .*a\.png: Not a directory"):
        qkit.pictures(tmp_path / "cats" / "a.png")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("size", 0),
        ("size", 2.5),
        ("size", (3, 4, 4)),
        ("crop", True),
        ("divisor", 0),
        ("offset", "none"),
        ("mean", (1, 2)),
        ("mean", None),
        pytest.param("mean", 10**400, id="mean-huge"),
        ("deviation", (1, 0, 1)),
        ("channels", "rgba"),
        ("layout", "chw"),
        ("recursive", "no"),
    ],
)
def test_a_wrong_keyword_fails_at_once(tmp_path, pixels, name, value):
    with pytest.raises(qkit.Error, match=f"^{name} must be .*, but is"):
        qkit.pictures(tmp_path, **{name: value})


def test_calibrating_on_pictures(rng, tmp_path, pixels):
    model, samples = classifier(rng), qkit.pictures(tmp_path, size=8, divisor=255)
    assert qkit.calibrate(model, samples).ranges == qkit.calibrate(model, np.stack(samples)).ranges


def test_a_letterbox_of_bytes(tmp_path):
    Image.fromarray(np.uint8([[[10, 20, 30], [200, 100, 0]]])).save(tmp_path / "wide.png")
    options = {"size": (5, 4), "letterbox": 114, "interpolation": "nearest", "layout": "nhwc"}
    (sample,) = qkit.pictures(tmp_path, dtype="uint8", **options)
    expected = np.full((5, 4, 3), 114, np.uint8)
    expected[1:3, :2], expected[1:3, 2:] = (10, 20, 30), (200, 100, 0)
    np.testing.assert_array_equal(sample, expected, strict=True)
    assert (qkit.pictures(tmp_path, divisor=2, **options)[0] == expected / 2).all()
    (smooth,) = qkit.pictures(tmp_path, size=(1, 4), interpolation="bilinear", divisor=1)
    assert smooth[0, 0].tolist() == [10, 58, 153, 200]

    with pytest.raises(qkit.Error, match="uint8 cannot be scaled"):
        qkit.pictures(tmp_path, dtype="uint8", divisor=255)
    with pytest.raises(qkit.Error, match="need a size"):
        qkit.pictures(tmp_path, letterbox=0, divisor=1)
