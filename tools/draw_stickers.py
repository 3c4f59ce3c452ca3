"""Draw the built-in stickers into paddle_facekp/viz/artwork/, with their anchors in stickers.json.

All coordinates are those of one schematic face: (0, 0) lies between the eyes, whose centres are 100 apart.
"""

import json
import re
from pathlib import Path

import cv2
import numpy as np
from matplotlib.bezier import BezierSegment
from PIL import Image, ImageColor

ARTWORK_DIRECTORY = Path(__file__).parents[1] / "paddle_facekp" / "viz" / "artwork"
ANCHOR_POSITIONS = {
    "right_eye_center": (-50, 0),
    "left_eye_center": (50, 0),
    "nose_tip": (0, 54),
    "mouth_center": (0, 108),
}
OVERSAMPLING = 3


def sample_bezier(path):
    """Sample a path of 'x y' followed by cubic Bezier segments of three points each."""
    knots = np.array(re.findall(r"-?[\d.]+", path), float).reshape(-1, 2)
    steps = np.linspace(0, 1, 40, endpoint=False)
    pieces = [BezierSegment(knots[start : start + 4])(steps) for start in range(0, len(knots) - 1, 3)]
    return np.concatenate([*pieces, knots[-1:]])


def mirror_points(points):
    return points * (-1, 1)


def make_symmetric(right_half):
    return np.concatenate([right_half, mirror_points(right_half)[::-1]])


def sample_ellipse(x, y, half_width, half_height):
    angles = np.linspace(0, 2 * np.pi, 120)
    return np.stack([x + half_width * np.cos(angles), y + half_height * np.sin(angles)], axis=1)


class Canvas:
    """Composites colours through masks; both are float arrays over the canvas."""

    def __init__(self, left, top, right, bottom, pixels_per_unit):
        self.corner, self.scale = np.array([left, top]), pixels_per_unit * OVERSAMPLING
        rows, columns = np.indices((round((bottom - top) * self.scale), round((right - left) * self.scale)))
        self.x = ((columns + 0.5) / self.scale + left).astype(np.float32)
        self.y = ((rows + 0.5) / self.scale + top).astype(np.float32)
        self.premultiplied = np.zeros((*rows.shape, 4), np.float32)

    def fill(self, *outlines):
        mask = np.zeros(self.x.shape, np.uint8)
        for outline in outlines:
            cv2.fillPoly(mask, [np.rint((outline - self.corner) * self.scale - 0.5).astype(np.int32)], 1)
        return mask.astype(np.float32)

    def stroke(self, *strokes):
        """Strokes given as (points, widths), the widths spread evenly from start to end."""
        mask = np.zeros(self.x.shape, np.uint8)
        for points, widths in strokes:
            steps = np.linspace(0, 1, 4 * len(points))
            xs, ys, sizes = (np.interp(steps, np.linspace(0, 1, len(v)), v) for v in (*points.T, widths))
            centres = np.rint((np.stack([xs, ys], axis=1) - self.corner) * self.scale).astype(int).tolist()
            for start, end, size in zip(centres, centres[1:], sizes, strict=False):
                cv2.line(mask, start, end, 1, max(1, round(size * self.scale)))
        return mask.astype(np.float32)

    def compute_signed_distance(self, mask):
        """Distance from the mask's edge, positive inside."""
        inside = (mask > 0.5).astype(np.uint8)
        inward, outward = (cv2.distanceTransform(side, cv2.DIST_L2, 0) for side in (inside, 1 - inside))
        return (inward - outward) / self.scale

    def dilate(self, mask, distance):
        return (self.compute_signed_distance(mask) > -distance).astype(np.float32)

    def blur(self, mask, sigma, right=0.0, down=0.0):
        moved = np.roll(mask, (round(down * self.scale), round(right * self.scale)), axis=(0, 1))
        return cv2.stackBlur(moved, (2 * round(2.4 * sigma * self.scale) + 1,) * 2).clip(0, 1)

    def paint(self, mask, color, opacity=1.0):
        color = parse_color(color) if isinstance(color, str) else color
        alpha = (mask * opacity)[..., None]
        self.premultiplied *= 1 - alpha
        self.premultiplied[..., :3] += alpha * color
        self.premultiplied[..., 3:] += alpha

    def emboss(self, mask, radius, shine=0.4, shade=0.4, light="#ffffff", dark="#000000"):
        """Round the mask's edge, lit from the upper left."""
        height = np.sqrt(1 - (1 - np.clip(self.compute_signed_distance(mask) / radius, 0, 1)) ** 2)
        slope_y, slope_x = np.gradient(self.blur(height.astype(np.float32), radius / 6))
        lit = np.tanh((0.45 * slope_x + 0.9 * slope_y) * radius * self.scale)
        self.paint(mask * lit.clip(0) ** 2, light, shine)
        self.paint(mask * (-lit).clip(0), dark, shade)

    def save(self, name, anchors, **placement):
        """Write the PNG and return its entry for stickers.json."""
        factor = 1 / OVERSAMPLING
        small = cv2.resize(self.premultiplied, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        left, top, width, height = cv2.boundingRect((small[..., 3] > 0.004).astype(np.uint8))
        small = small[top : top + height, left : left + width]
        small[..., :3] /= np.maximum(small[..., 3:], 1e-4)
        Image.fromarray(np.rint(small.clip(0, 1) * 255).astype(np.uint8)).save(
            ARTWORK_DIRECTORY / name, optimize=True
        )
        pixels = (np.array([ANCHOR_POSITIONS[key] for key in anchors]) - self.corner) * self.scale * factor
        pixels = (pixels - 0.5 - (left, top)).round(1).tolist()
        anchors = dict(zip(anchors, pixels, strict=True))
        return {
            "image": name,
            "anchors": anchors,
            "eye_distance": round(100 * self.scale * factor),
            **placement,
        }


def parse_color(color):
    return np.array(ImageColor.getrgb(color), np.float32) / 255


def make_gradient(position, stops):
    colors = np.array([parse_color(color) for color in stops.values()])
    return np.stack([np.interp(position, list(stops), channel) for channel in colors.T], axis=-1)


def draw_sunglasses():
    canvas = Canvas(-130, -45, 130, 62, 3)
    lens = sample_bezier("""15 -6  15 -18 30 -23 56 -23  78 -23 96 -21 97 -10  98 6 93 24 85 33
                    76 42 48 43 36 35  23 26 15 6 15 -6""")
    front = sample_bezier("""0 -19  8 -19 14 -22 22 -25  42 -32 84 -32 113 -27  116 -26 116 -25 116 -22
                     116 -18 116 -14 115 -11  113 -8 106 -8 104 -2  102 14 97 31 89 39  78 49 46 50 32 40
                     20 31 13 14 9 1  7 -4 4 -6 0 -6""")
    lenses, whole = canvas.fill(lens, mirror_points(lens)), canvas.fill(make_symmetric(front))
    frame = whole * (1 - lenses)
    canvas.paint(canvas.blur(whole, 2.5, 0.5, 4), "#1a0c06", 0.38)
    canvas.paint(lenses, make_gradient(canvas.y, {-23: "#070a14", 4: "#17213d", 42: "#5a4468"}), 0.9)
    # Both lenses reflect the same light, so the streaks are shifted, not mirrored.
    diagonal = canvas.x - np.sign(canvas.x) * 56 + 0.55 * canvas.y
    streaks = (abs(diagonal + 12) < 8) + 0.8 * (abs(diagonal - 3) < 2.2)
    fading = np.interp(canvas.y, (-23, 42), (0.3, 0.02))
    canvas.paint(lenses * canvas.blur(streaks.astype(np.float32), 0.6) * fading, "#dbe9ff")
    canvas.paint(lenses * canvas.blur(frame, 1.5, 0, 1.5), "#000000", 0.8)
    canvas.paint(frame, make_gradient(canvas.y, {-30: "#2b2b31", -12: "#101013", 48: "#17171b"}))
    canvas.emboss(frame, 2.6, shine=0.5, shade=0.7)
    rivets = canvas.fill(sample_ellipse(107, -19, 4.6, 1.9), sample_ellipse(-107, -19, 4.6, 1.9))
    canvas.paint(rivets, "#d9b45c")
    canvas.emboss(rivets, 1.6, shine=0.9)
    front = canvas.save("sunglasses.png", ["right_eye_center", "left_eye_center"], depth=0.15)
    return [_draw_temple("right", -1), _draw_temple("left", 1), front]


def _draw_temple(side, sign):
    """Draw one arm from the side, centred on its hinge's x. `facing` then turns it towards the ear."""
    canvas = Canvas(sign * 114 - 85, -35, sign * 114 + 85, 10, 3)
    line = sample_bezier("-70 -19  -30 -20 20 -20 45 -18  58 -17 66 -14 73 -7") * (sign, 1) + (sign * 114, 0)
    arm = canvas.stroke((line, (14, 10, 8, 7, 6, 6)))
    canvas.paint(arm, "#141417")
    canvas.emboss(arm, 2.6, shine=0.5, shade=0.7)
    anchors = ["right_eye_center", "left_eye_center"]
    return canvas.save(f"temple_{side}.png", anchors, depth=-0.58, facing=sign * 88, fade_cosines=[0.1, 0.2])


def draw_moustache():
    canvas = Canvas(-110, 44, 110, 122, 3.5)
    upper = sample_bezier("0 80  5 71 18 68 30 74  44 81 54 92 70 91  84 90 91 78 86 67  84 62 79 60 75 62")
    lower = sample_bezier(
        "0 95  7 102 18 105 30 106  44 107 58 107 71 103  92 96 98 77 90 65  86 59 79 58 75 62"
    )
    half = np.concatenate([upper, lower[::-1]])
    body = canvas.fill(half, mirror_points(half))
    canvas.paint(canvas.blur(body, 2, 0.5, 2.5), "#1a0c06", 0.45)
    canvas.paint(body, make_gradient(canvas.y, {68: "#45291a", 106: "#20110a"}))
    random = np.random.default_rng(1)
    for color, opacity in [("#120905", 0.7), ("#6b4328", 0.6), ("#1c0f08", 0.6), ("#a0714a", 0.4)]:
        hairs = []
        for side in (np.copy, mirror_points) * 42:
            start, length = random.integers(0, 100), random.integers(25, 80)
            # Hairs slope downwards towards their tips, and a few cross the outline.
            fraction = random.uniform(-0.06, 0.95) + np.linspace(0, random.uniform(0, 0.14), len(upper))
            hair = upper + (lower - upper) * fraction[:, None]
            hairs.append((side(hair[start : start + length]), (0.1, 0.55, 0.5, 0.1)))
        canvas.paint(canvas.stroke(*hairs), color, opacity)
    canvas.emboss(body, 10, shine=0.25, shade=0.55, light="#e0b48a")
    canvas.paint(body * np.exp(-((canvas.x / 2.2) ** 2)), "#0d0603", 0.6)
    return [canvas.save("moustache.png", ["nose_tip", "mouth_center"], depth=0.02)]


def draw_hat():
    canvas = Canvas(-215, -265, 215, -20, 2)
    brim = canvas.fill(
        make_symmetric(
            sample_bezier(
                "0 -140  70 -140 130 -136 168 -134  196 -133 205 -122 196 -108  172 -74 84 -54 0 -54"
            )
        )
    )
    outline = """0 -232  22 -232 34 -246 58 -245  86 -244 100 -228 106 -206
                 113 -180 121 -146 124 -116  104 -96 54 -86 0 -86"""
    crown = canvas.fill(make_symmetric(sample_bezier(outline)))
    forehead = canvas.fill(sample_ellipse(0, -62, 108, 34))
    canvas.paint(canvas.blur(brim, 6, 0, 10) * canvas.blur(forehead, 5), "#140a04", 0.55)
    canvas.paint(np.roll(brim, round(3.5 * canvas.scale), axis=0), "#5c3b1e")
    canvas.paint(
        brim, make_gradient(canvas.x, {-200: "#b98a54", -70: "#cc9f68", 60: "#b3834d", 200: "#8a5f33"})
    )
    canvas.paint(brim * np.interp(canvas.y, (-138, -92), (0.45, 0)), "#3d2410")
    canvas.paint(brim * canvas.blur(crown, 6, 9, 5), "#2b1808", 0.6)
    stitches = (abs(canvas.compute_signed_distance(brim) - 7) < 0.45) * (np.sin(canvas.x * 1.1) > -0.45)
    canvas.paint(stitches, "#5c3b1e", 0.55)
    canvas.emboss(brim, 4, shine=0.35, shade=0.35, light="#ffe9c4", dark="#3d2410")
    canvas.paint(
        crown, make_gradient(canvas.x, {-124: "#a87a47", -55: "#d6ab74", 30: "#bf9059", 124: "#7c532b"})
    )
    for side, shade in ((np.copy, 0.5), (mirror_points, 0.36)):  # the pinch at the front
        dent = canvas.fill(
            side(
                sample_bezier(
                    "34 -212  52 -226 84 -220 88 -200  90 -180 74 -160 58 -158  46 -170 34 -194 34 -212"
                )
            )
        )
        canvas.paint(crown * canvas.blur(dent, 7, 4, 9), "#f3d3a2", 0.3)
        canvas.paint(
            crown * canvas.blur(dent, 6) * np.interp(canvas.y, (-215, -160), (1, 0.25)), "#4a2c12", shade
        )
    crease = canvas.fill(
        make_symmetric(sample_bezier("0 -240  20 -240 40 -246 56 -243  40 -236 20 -217 0 -216"))
    )
    canvas.paint(crown * canvas.blur(crease, 2.5), "#4a2c12", 0.55)
    canvas.emboss(crown, 12, shine=0.22, shade=0.25, light="#ffe9c4", dark="#3d2410")
    band = crown * (1 - np.roll(crown, round(-35 * canvas.scale), axis=0)) * (canvas.y > -152)
    canvas.paint(crown * canvas.blur(band, 1.2), "#2b1808", 0.6)
    canvas.paint(
        band, make_gradient(canvas.x, {-124: "#1c1416", -55: "#4a3438", 10: "#2a1d20", 124: "#110b0c"})
    )
    canvas.paint(band * (np.sin(canvas.x * 3.2) > 0), "#000000", 0.15)
    felt = np.random.default_rng(2).random(brim.shape, np.float32)
    canvas.paint(np.maximum(brim, crown) * (1 - band) * felt**3, "#4a2c12", 0.22)
    _paint_feather(canvas)
    return [canvas.save("hat.png", ["right_eye_center", "left_eye_center"], depth=-0.55, flat=False)]


def _paint_feather(canvas):
    spine = sample_bezier("88 -122  92 -150 106 -184 134 -212")
    vane = canvas.stroke((spine, (2, 13, 20, 21, 15, 0.5)))
    canvas.paint(canvas.blur(vane, 2.5, -2, 2) * canvas.premultiplied[..., 3], "#1a0c06", 0.45)
    canvas.paint(vane, make_gradient(canvas.y, {-212: "#f08a3c", -175: "#cf3a2a", -125: "#7d1519"}))
    barbs = [
        (np.array([root, root + tip]), (0.6, 0.4)) for root in spine[::2] for tip in ((-5, -20), (19, -7))
    ]
    canvas.paint(vane * canvas.stroke(*barbs), "#54090d", 0.45)
    canvas.paint(canvas.stroke((spine, (2, 0.4))), "#ffe9c4")
    pin = canvas.fill(sample_ellipse(87, -117, 6, 7))
    canvas.paint(pin, "#d9b45c")
    canvas.emboss(pin, 5, shine=0.8)


# The thirteen strokes of 福 (good fortune) in a square from -50 to 50, with their brush widths.
FORTUNE_STROKES = [
    ("-34 -46  -30 -44 -26 -41 -23 -36", (4, 10, 10)),
    ("-47 -19  -38 -20 -27 -23 -17 -25", (7, 7, 9)),
    ("-17 -25  -24 -10 -36 6 -50 17", (9, 9, 7, 2)),
    ("-29 -3  -28 14 -28 30 -29 46", (7, 8, 10)),
    ("-22 0  -19 2 -16 4 -13 8", (4, 8, 8)),
    ("0 -39  14 -40 28 -42 41 -42", (7, 7, 9)),
    ("4 -25  5 -19 6 -13 7 -7", (8, 6)),
    ("5 -24  16 -25 27 -27 37 -27  36 -21 35 -15 34 -9", (5, 6, 8, 7)),
    ("7 -9  16 -10 26 -10 34 -11", (5, 6)),
    ("-3 7  -2 19 0 31 1 43", (8, 8, 7)),
    ("-2 8  14 6 30 4 45 4  45 18 43 32 41 45", (6, 6, 9, 9, 8)),
    ("3 24  14 23 27 22 39 22", (5, 5.5)),
    ("20 8  20 18 20 28 20 39", (6.5, 6)),
    ("2 40  14 40 28 39 40 39", (6, 6.5)),
]


def _create_cheek_canvas(x):
    canvas = Canvas(x - 50, 14, x + 50, 114, 4)
    canvas.paint(canvas.blur(canvas.fill(sample_ellipse(x, 62, 31, 27)), 7), "#ff4d5e", 0.4)
    return canvas


def _paint_gold(canvas, mask, radius):
    canvas.paint(canvas.blur(mask, 0.35, 0.2, 0.45), "#5e0508", 0.7)
    canvas.paint(mask, make_gradient(canvas.y, {34: "#fff0a8", 62: "#ffd45a", 96: "#eaa52c"}))
    canvas.emboss(mask, radius, shine=0.6, shade=0.4, dark="#a05e00")


def draw_spring_festival():
    canvas, centre = _create_cheek_canvas(-66), np.array([-66, 62])
    offsets = abs(canvas.x - centre[0]), abs(canvas.y - centre[1])
    paper = canvas.dilate((offsets[0] + offsets[1] < 31).astype(np.float32), 2.5)
    canvas.paint(canvas.blur(paper, 0.9, 0.2, 0.8), "#5e0508", 0.4)
    canvas.paint(paper, make_gradient(np.hypot(*offsets), {0: "#ee2b28", 32: "#bd0f1a"}))
    _paint_gold(canvas, (abs(canvas.compute_signed_distance(paper) - 2) < 0.55).astype(np.float32), 0.5)
    size = 0.27
    strokes = [
        (centre + size * sample_bezier(path), size * np.array(widths)) for path, widths in FORTUNE_STROKES
    ]
    _paint_gold(canvas, canvas.stroke(*strokes), 0.9)
    tips = [
        sample_ellipse(*(centre + 25 * np.array(direction)), 1.4, 1.4)
        for direction in ((1, 0), (-1, 0), (0, 1), (0, -1))
    ]
    _paint_gold(canvas, canvas.fill(*tips), 1)
    fortune = canvas.save(
        "fortune.png", ["right_eye_center", "nose_tip", "mouth_center"], depth=-0.2, facing=-25
    )

    canvas, (x, y) = _create_cheek_canvas(66), (66, 57)
    threads = [
        (sample_bezier(f"{x + n * 0.45} 82 {x + n * 0.6} 87 {x + n * 0.8} 92 {x + n} 98"), (1.1, 0.6))
        for n in range(-4, 5)
    ]
    canvas.paint(canvas.stroke(*threads), make_gradient(canvas.y, {82: "#bd0f1a", 98: "#ee2b28"}))
    cord = np.array([[x, 32], [x, 82]])
    _paint_gold(canvas, canvas.stroke((cord, (1, 1)), (sample_ellipse(x, 29.5, 2.4, 2.4), (1, 1))), 0.5)
    _paint_gold(canvas, canvas.fill(sample_ellipse(x, 82, 2.6, 2.6)), 2)
    globe = canvas.fill(sample_ellipse(x, y, 26, 19.5))
    canvas.paint(canvas.blur(globe, 0.9, 0.2, 0.8), "#5e0508", 0.4)
    glow = np.hypot((canvas.x - x + 3) / 26, (canvas.y - y + 2) / 19.5)
    canvas.paint(globe, make_gradient(glow, {0: "#ff8a45", 0.55: "#ee2b28", 1.1: "#a50b16"}))
    _paint_gold(
        canvas,
        globe * canvas.stroke(*[(sample_ellipse(x, y, half, 19.5), (0.7, 0.7)) for half in (0, 10, 19.5)]),
        0.3,
    )
    caps = (abs(canvas.x - x) < 9) * (abs(abs(canvas.y - y) - 19.5) < 1.2)
    _paint_gold(canvas, canvas.dilate(caps.astype(np.float32), 1.2), 1.2)
    return [
        fortune,
        canvas.save("lantern.png", ["left_eye_center", "nose_tip", "mouth_center"], depth=-0.2, facing=25),
    ]


if __name__ == "__main__":
    functions = draw_sunglasses, draw_moustache, draw_hat, draw_spring_festival
    entries = {draw.__name__.removeprefix("draw_"): draw() for draw in functions}
    (ARTWORK_DIRECTORY / "stickers.json").write_text(json.dumps(entries, indent=1) + "\n")
