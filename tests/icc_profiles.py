"""ICC profiles of curves and a matrix, with each type of curve."""

import struct

import numpy as np
from PIL import ImageCms

P3_COLORANTS = [(0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)]
SRGB_PARAMETERS = (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)


def encode_fixed_point(values):
    return np.rint(np.multiply(values, 2**16)).astype(">i4").tobytes()


def make_parametric_curve(function_type, *parameters):
    return struct.pack(">4s4xH2x", b"para", function_type) + encode_fixed_point(parameters)


def make_sampled_curve(samples):
    return struct.pack(">4s4xI", b"curv", len(samples)) + np.array(samples).astype(">u2").tobytes()


def make_profile(curve, is_gray=False):
    """A gray profile, or an RGB one with Display P3's primaries. Its first tag, `cprt`, has no effect."""
    tags = {b"cprt": b"text\0\0\0\0\0"}
    for channel in (b"k",) if is_gray else (b"r", b"g", b"b"):
        tags[channel + b"TRC"] = curve
    for name, xyz in zip((b"rXYZ", b"gXYZ", b"bXYZ"), [] if is_gray else P3_COLORANTS, strict=False):
        tags[name] = b"XYZ \0\0\0\0" + encode_fixed_point(xyz)
    table, data, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for name, content in tags.items():
        table += struct.pack(">4sII", name, start + len(data), len(content))
        data += content + bytes(-len(content) % 4)
    header = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()[4:128]
    return (
        struct.pack(">I", start + len(data)) + header.replace(b"RGB ", b"GRAY" if is_gray else b"RGB ") + table + data
    )


DISPLAY_P3 = make_profile(make_parametric_curve(3, *SRGB_PARAMETERS))
PROFILES = {
    "display_p3": DISPLAY_P3,
    "parametric_0": make_profile(make_parametric_curve(0, 1.8)),
    "parametric_1": make_profile(make_parametric_curve(1, 2.2, 1.1, -0.1)),
    "parametric_2": make_profile(make_parametric_curve(2, 2.2, 1.1, -0.1, 0)),
    "parametric_4": make_profile(make_parametric_curve(4, *SRGB_PARAMETERS, 0, 0)),
    "linear": make_profile(make_sampled_curve([])),
    "gamma": make_profile(make_sampled_curve([563])),
    "sampled": make_profile(make_sampled_curve(np.linspace(0, 1, 1024) ** 2 * 65535)),
    "gray": make_profile(make_parametric_curve(0, 1.8), is_gray=True),
    "invalid": b"junk",
    "truncated": DISPLAY_P3[:200],
}
