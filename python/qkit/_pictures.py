"""A folder of pictures as samples. Pillow is imported only to read them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args, overload

import numpy as np
from numpy.typing import NDArray

from qkit._arguments import as_integer, to_choice, to_flag, wrong
from qkit._float_mode import default_float_mode
from qkit._lazy_imports import IMPORTING
from qkit._native import Error
from qkit._paths import StrPath, to_path, unreadable

if TYPE_CHECKING:
    from PIL.Image import Image

Floats: TypeAlias = NDArray[np.float32]
Size: TypeAlias = int | Sequence[int]
PerChannel: TypeAlias = float | Sequence[float]
Channels: TypeAlias = Literal["rgb", "bgr", "grey"]
Layout: TypeAlias = Literal["nchw", "nhwc"]
Interpolation: TypeAlias = Literal["nearest", "box", "bilinear", "bicubic", "lanczos"]
PixelType: TypeAlias = Literal["float32", "uint8"]
Sample: TypeAlias = NDArray[np.float32 | np.uint8]

# Pillow knows these by name, but needs another program or a plugin to read them.
_FOREIGN_FORMATS = frozenset({"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"})
# What turns a picture upright, by its EXIF orientation.
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
_WHITE = 255
_WHITE_IN_16_BITS = 65535


def pictures(
    folder: StrPath,
    *,
    size: Size | None = None,
    crop: Size | None = None,
    divisor: PerChannel | None = None,
    offset: PerChannel = 0,
    mean: PerChannel = 0,
    deviation: PerChannel = 1,
    channels: Channels = "rgb",
    layout: Layout = "nchw",
    recursive: bool = False,
    letterbox: int | None = None,
    interpolation: Interpolation = "bicubic",
    dtype: PixelType = "float32",
) -> "Pictures":
    """Returns the pictures of a folder as samples, sorted by path.

    A picture is a file with the suffix of any format that Pillow reads. Other files and hidden
    ones are passed over, and so are subfolders, linked or not, unless `recursive` is set.
    A picture is read each time that it is asked for, and goes through these steps:

    1. It is turned upright as its EXIF data says, and loses any alpha channel. Its pixels run
       from 0 to 255, in the `channels` "rgb", "bgr" or "grey". Only pixels of 32 bits, which have
       no known white, stay as they are stored.
    2. It is resized, by Pillow's `interpolation` of that name. A `size` of (height, width)
       stretches it. One number scales its shorter side to that, and keeps the square in the
       centre. With `letterbox`, it keeps its proportions, fits within `size`, and is centred on
       pixels of that value, such as 114.
    3. `crop`, which is (height, width) or the side of a square, keeps its centre.
    4. Each pixel becomes `(pixel / divisor + offset - mean) / deviation`. Each of the four is one
       number, or one for each channel in the order of `channels`. With the `dtype` "uint8", it
       stays a byte instead.
    5. It gets the shape [C, H, W] for the `layout` "nchw", or [H, W, C] for "nhwc".

    The scaling must be stated, since only the model's author knows what is right: `divisor=1`
    asks for raw pixels. For most ImageNet classifiers, it is:

        qkit.pictures(folder, size=256, crop=224, divisor=255,
                      mean=(0.485, 0.456, 0.406), deviation=(0.229, 0.224, 0.225))
    """
    to_choice("channels", channels, get_args(Channels))
    to_choice("layout", layout, get_args(Layout))
    to_choice("interpolation", interpolation, get_args(Interpolation))
    to_choice("dtype", dtype, get_args(PixelType))
    if letterbox is not None and as_integer(letterbox) not in range(_WHITE + 1):
        raise wrong("letterbox", "a pixel's value from 0 to 255, or None", letterbox)
    if size is None and (letterbox is not None or interpolation != "bicubic"):
        raise Error("letterbox and interpolation need a size")
    count = 1 if channels == "grey" else 3
    preprocessing = _Preprocessing(
        size=None if size is None else _height_and_width("size", size),
        keeps_proportions=isinstance(size, Integral),
        crop=None if crop is None else _height_and_width("crop", crop),
        divisor=_per_channel("divisor", 1 if divisor is None else divisor, count, divides=True),
        offset=_per_channel("offset", offset, count),
        mean=_per_channel("mean", mean, count),
        deviation=_per_channel("deviation", deviation, count, divides=True),
        channels=channels,
        layout=layout,
        letterbox=letterbox,
        interpolation=interpolation,
        dtype=dtype,
    )
    paths = _find_pictures(to_path(folder), to_flag("recursive", recursive))
    shifts = np.abs([preprocessing.offset, preprocessing.mean])
    if dtype == "uint8":
        if shifts.any() or (np.stack([preprocessing.divisor, preprocessing.deviation]) != 1).any():
            raise Error("pictures of uint8 cannot be scaled: the model must do that itself")
    # A mean of 127.5 states the scale too, but one of 0.485 takes a divisor for granted.
    elif divisor is None and max(shifts.max(), np.abs(preprocessing.deviation).max()) <= 1:
        raise Error(
            "say how the model expects pixels to be scaled: a divisor of 255 takes them to 0..1, "
            "before any mean and deviation, and a divisor of 1 leaves them at 0..255"
        )
    return Pictures(paths, preprocessing)


class Pictures(Sequence[Sample]):
    """What `pictures` returns. It holds no pixels, so it is cheap to slice and to pickle."""

    def __init__(self, paths: tuple[Path, ...], preprocessing: "_Preprocessing") -> None:
        self._paths = paths
        self._preprocessing = preprocessing

    @property
    def paths(self) -> tuple[Path, ...]:
        """The file of each sample."""
        return self._paths

    def __len__(self) -> int:
        return len(self._paths)

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> "Pictures": ...
    def __getitem__(self, index: int | slice) -> "Sample | Pictures":
        if isinstance(index, slice):
            return Pictures(self._paths[index], self._preprocessing)
        return self._preprocessing.read(self._paths[index])

    def __repr__(self) -> str:
        return f"<qkit.pictures: {len(self)} samples>"


@dataclass(frozen=True)
class _Preprocessing:
    size: tuple[int, int] | None
    keeps_proportions: bool
    crop: tuple[int, int] | None
    divisor: Floats
    offset: Floats
    mean: Floats
    deviation: Floats
    channels: Channels
    layout: Layout
    letterbox: int | None
    interpolation: Interpolation
    dtype: PixelType

    @default_float_mode()
    def read(self, path: Path) -> Sample:
        picture = _decode(path, "L" if self.channels == "grey" else "RGB")
        least, most = _extremes(picture)
        if self.size:
            picture = self._resize(picture, self.size)
        if self.crop:
            if self.crop[0] > picture.height or self.crop[1] > picture.width:
                raise Error(
                    f"{path}: cannot crop {self.crop[0]} by {self.crop[1]} pixels (height by "
                    f"width) from {picture.height} by {picture.width}"
                )
            picture = _centre(picture, self.crop)

        # Resizing floats overshoots at edges.
        pixels = np.atleast_3d(np.asarray(picture, np.float32)).clip(least, most)
        if self.channels == "bgr":
            pixels = pixels[..., ::-1]
        # A deep picture still has one channel, which broadcasts to the parameters' three.
        sample = (pixels / self.divisor + self.offset - self.mean) / self.deviation
        if self.dtype == "uint8":
            if least < 0 or most > _WHITE:
                raise Error(f"{path}: its pixels run from {least:g} to {most:g}, past uint8")
            sample = sample.round().astype(np.uint8)
        return np.ascontiguousarray(sample.transpose(2, 0, 1) if self.layout == "nchw" else sample)

    def _resize(self, picture: "Image", size: tuple[int, int]) -> "Image":
        with IMPORTING:
            from PIL import Image, ImageOps

        method = Image.Resampling[self.interpolation.upper()]
        if self.letterbox is None:
            resize = ImageOps.fit if self.keeps_proportions else Image.Image.resize
            return resize(picture, size[::-1], method)
        # Not ImageOps.pad, which shrinks a thin picture to nothing.
        ratio = min(size[0] / picture.height, size[1] / picture.width)
        width, height = (max(round(side * ratio), 1) for side in picture.size)
        fill = (self.letterbox,) * 3 if picture.mode == "RGB" else self.letterbox
        box = Image.new(picture.mode, size[::-1], fill)
        corner = (size[1] - width) // 2, (size[0] - height) // 2
        box.paste(picture.resize((width, height), method), corner)
        return box


def _formats() -> dict[str, str]:
    """Returns Pillow's name for the format of each suffix."""
    with IMPORTING:
        from PIL import Image

        formats = Image.registered_extensions()
    return {
        suffix: name
        for suffix, name in formats.items()
        if name in Image.OPEN and name not in _FOREIGN_FORMATS
    }


def _find_pictures(folder: Path, recursive: bool) -> tuple[Path, ...]:
    def fail(cause: OSError) -> None:
        raise unreadable(Path(cause.filename), cause) from cause

    suffixes, visited = _formats(), set()
    paths: list[Path] = []
    # Absolute, since another process may read the pictures.
    for parent, subfolders, names in os.walk(folder.absolute(), onerror=fail, followlinks=True):
        # Links may lead to a folder twice, or in a circle.
        if (real := os.path.realpath(parent)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if recursive and name[0] != ".")
        visible = (Path(parent, name) for name in names if name[0] != ".")
        paths += [path for path in visible if path.suffix.lower() in suffixes]
    if not paths:
        hint = "" if recursive else "; subfolders are searched only with recursive=True"
        raise Error(f"{folder} has no pictures that Pillow reads{hint}")
    return tuple(sorted(paths))


def _decode(path: Path, mode: str) -> "Image":
    """Returns a picture of that mode, or of floats if it is grey with more than 8 bits."""
    with IMPORTING:
        from PIL import ExifTags, Image, UnidentifiedImageError

    try:
        with Image.open(path, formats=[*dict.fromkeys(_formats().values())]) as stored:
            stored.load()
            picture = _convert(stored, mode)
            # Not exif_transpose, which writes the other tags anew and fails on a mistyped one.
            turn = _TURNS.get(stored.getexif().get(ExifTags.Base.Orientation, 1))
    except UnidentifiedImageError as cause:
        raise Error(f"{path}: the file is damaged, or no picture that Pillow reads") from cause
    except Exception as cause:  # Pillow has no one type for a damaged picture.
        raise unreadable(path, cause) from cause
    return picture.transpose(Image.Transpose[turn]) if turn else picture


def _convert(picture: "Image", mode: str) -> "Image":
    with IMPORTING:
        from PIL import Image

    # Pillow's own conversion of deep grey would cut off everything above 255.
    if picture.mode.startswith(("I", "F")):
        has_16_bits = picture.mode.startswith("I;16") or (
            picture.mode == "I" and picture.format in ("PNG", "PPM")
        )
        divisor = _WHITE_IN_16_BITS // _WHITE if has_16_bits else 1
        return Image.fromarray(np.asarray(picture, np.float32) / divisor)
    picture.info.pop("transparency", None)  # Pillow warns of dropping that of a palette.
    return (picture.convert("RGB") if picture.mode == "LAB" else picture).convert(mode)


def _extremes(picture: "Image") -> tuple[float, float]:
    if picture.mode != "F":
        return 0, _WHITE
    pixels = np.asarray(picture)
    return min(float(pixels.min()), 0), max(float(pixels.max()), _WHITE)


def _centre(picture: "Image", size: tuple[int, int]) -> "Image":
    height, width = size
    top, left = (picture.height - height) // 2, (picture.width - width) // 2
    return picture.crop((left, top, left + width, top + height))


def _height_and_width(name: str, value: object) -> tuple[int, int]:
    sides = value if isinstance(value, tuple | list) else (value, value)
    if len(sides) != 2 or any((as_integer(side) or 0) < 1 for side in sides):
        raise wrong(name, "a positive integer or (height, width)", value)
    return int(sides[0]), int(sides[1])


@default_float_mode()
def _per_channel(name: str, value: PerChannel, count: int, divides: bool = False) -> Floats:
    try:
        numbers = np.broadcast_to(np.array(value, np.float32), count)
    except (OverflowError, TypeError, ValueError):
        rule = "a number" if count == 1 else f"a number, or {count} for the channels"
        raise wrong(name, rule, value) from None
    if not np.isfinite(numbers).all() or (divides and not numbers.all()):
        raise wrong(name, "finite and not 0" if divides else "finite", value)
    return numbers
