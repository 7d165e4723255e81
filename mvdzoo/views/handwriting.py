"""Finding dark handwriting in a photo of paper, past shadows, ruled lines and the table."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

Grey = NDArray[np.float32]  # H×W, in 0..1
Mask = NDArray[np.bool_]

_WIDEST_STROKE = 1 / 6  # of the picture's longer side
_WIDEST_LINE = 1 / 50  # likewise: ruling is far thinner than a pen
_STEEPEST_LINE = 0.35  # 19°
_PROBES = 32  # places along a line at which it is looked for
_FAINTEST_LINE = 0.04  # as a share of the paper's light that it takes away
_FAINTEST_INK = 0.12  # likewise: below it lies the paper's grain
_NEIGHBOURS = np.ones((3, 3))


def handwriting(grey: Grey) -> Grey | None:
    """The ink of the one figure, in 0..1. None if the picture is not of a figure on paper."""
    side = max(grey.shape)
    grey = ndimage.gaussian_filter(grey, 0.6)
    paper, unruled = (_closed(grey, side * width) for width in (_WIDEST_STROKE, _WIDEST_LINE))
    # Light multiplies. The floor keeps the grain of a dark table from counting as much as ink.
    light = np.maximum(paper, 0.5 * paper.max() + 1e-3)
    ink, thin = (paper - grey) / light, (unruled - grey) / light
    weight = _middle_first(grey.shape)
    densest = (ndimage.uniform_filter(ink**2, side // 16) * weight).argmax()
    sheet = paper > 0.8 * paper.flat[densest]
    ink, thin = (np.maximum(dark - np.median(dark[sheet][::7]), 0) for dark in (ink, thin))
    across, down = _lines(ink, thin, sheet), _lines(ink.T, thin.T, sheet.T).T
    if across.any() or down.any():
        ink = _without_lines(ink, across, down)
    if ink.max() < _FAINTEST_INK:
        return None

    # Curved lines and the paper's grain are still there, and mostly fainter than the pen.
    core = _figure(ink, 0.6 * ink[sheet].max(), weight)
    if not core.any():
        return None
    around = ink[sheet & ~ndimage.maximum_filter(core, side // 8)]
    peak = np.quantile(ink[core], 0.9)
    floor = min(np.quantile(around, 0.995) if around.size else 0, 0.65 * peak)
    figure = _figure(ink, max(floor, 0.3 * peak), weight * (0.1 + core))
    if not _is_written(figure, grey, paper, sheet):
        return None
    floor = max(0.8 * floor, 0.1 * peak)
    near: Mask = ndimage.maximum_filter(figure, 5)
    return np.asarray(np.clip((ink - floor) / (peak - floor), 0, 1) * near, np.float32)


def is_close_up(ink: Grey) -> bool:
    """Whether all that differs from the border is one bold figure that fills the picture."""
    marks, count = ndimage.label(ink > 0.5, _NEIGHBOURS)
    if not count:
        return False
    figure = marks == 1 + np.bincount(marks.ravel())[1:].argmax()
    length = max(figure[_box(figure)].shape)
    rows, columns = (slice(side // 4, -side // 4) for side in ink.shape)
    return bool(
        length > 0.4 * max(ink.shape)
        and figure[rows, columns].any()
        and ink[figure].sum() > 0.45 * np.count_nonzero(ink > _FAINTEST_INK)
        and _thick_parts(figure, length / 40).sum() > 0.45 * figure.sum()
        and not _thick_parts(figure, 0.33 * length).any()
        and ink[figure].mean() > 0.75
        and not _is_sheet(ndimage.binary_fill_holes(figure))
    )


def _is_sheet(mask: Mask) -> bool:
    """Whether it is the quadrilateral between its four corners."""
    y, x = np.nonzero(mask)
    a, b, c, d = (x + y).argmin(), (x - y).argmax(), (x + y).argmax(), (x - y).argmin()
    area = abs((x[a] - x[c]) * (y[b] - y[d]) - (x[b] - x[d]) * (y[a] - y[c])) / 2
    return bool(0.88 < area / len(x) < 1.05 and len(x) > 0.5 * max(np.ptp(x), np.ptp(y)) ** 2)


def _box(mask: Mask) -> tuple[slice, slice]:
    box: tuple[slice, slice] = ndimage.find_objects(mask.view(np.uint8))[0]
    return box


def _thick_parts(mask: Mask, width: float) -> Mask:
    """Where a square of this width fits."""
    parts: Mask = ndimage.minimum_filter(mask, round(width) + 1, mode="constant")
    return parts


def _closed(grey: Grey, width: float) -> Grey:
    """Without dark things that are narrower than `width`. What lies along the border stays."""
    reach = max(2, round(width / 2))
    closed: Grey = ndimage.grey_closing(np.pad(grey, reach, "edge"), 2 * reach + 1, mode="nearest")
    return closed[reach:-reach, reach:-reach]


def _middle_first(shape: tuple[int, ...]) -> Grey:
    """People aim at what they photograph."""
    rows, columns = (np.hanning(side + 2)[1:-1].astype(np.float32) + 0.1 for side in shape)
    return np.outer(rows, columns)


def _lines(ink: Grey, thin: Grey, sheet: Mask) -> Grey:
    """The darkness of the thin, straight lines that run across the whole sheet."""
    height, width = ink.shape
    # A line is given by its row in the middle column, and its rise from there to the edge.
    most = int(_STEEPEST_LINE * width / 2)
    rises, along = np.arange(-most, most + 1), np.linspace(-1, 1, width)
    hits, chances = np.zeros((2, len(rises), height + 2 * most), np.uint8)
    for column in np.linspace(0, width - 1, _PROBES + 2).astype(int)[1:-1]:
        inked = ndimage.maximum_filter1d(ink[:, column], 3) > _FAINTEST_LINE
        starts = most + np.rint(rises * along[column]).astype(int)
        for total, found in ((hits, inked & sheet[:, column]), (chances, sheet[:, column])):
            padded = np.zeros(height + 4 * most, np.uint8)
            padded[2 * most : 2 * most + height] = found
            total += sliding_window_view(padded, total.shape[1])[starts]
    scores = hits * ((chances >= _PROBES // 4) & (hits >= chances - chances // 7))
    lines, thin = np.zeros_like(ink), ndimage.maximum_filter1d(thin, 3, axis=0)
    for middle in np.flatnonzero(scores.any(0)):
        best = np.flatnonzero(scores[:, middle] == scores[:, middle].max())
        rows = middle - most + np.rint(rises[best[len(best) // 2]] * along).astype(int)
        columns = np.flatnonzero((rows >= 0) & (rows < height))
        path = rows[columns], columns
        darkness = np.sort(thin[path][sheet[path]])
        if len(darkness) and (median := darkness[len(darkness) // 2]) > _FAINTEST_LINE:
            lines[path] = np.maximum(lines[path], median)
    return lines


def _without_lines(ink: Grey, across: Grey, down: Grey) -> Grey:
    across, down = (ndimage.maximum_filter(lines, 3) for lines in (across, down))
    lines = np.minimum(1.15 * np.maximum(across, down) + 0.5 * np.minimum(across, down), 0.95)
    rest = np.maximum(ink - lines, 0) / (1 - lines)
    # A stroke goes on under a line that it crosses.
    return np.where(lines > 0, np.minimum(ink, ndimage.grey_closing(rest, 9)), ink)


def _figure(ink: Grey, level: float, weight: Grey) -> Mask:
    """The heaviest mark, with the strokes beside it."""
    inked = ink > level
    marks, count = ndimage.label(inked, _NEIGHBOURS)
    if not count:
        return inked
    mark, dark = marks[inked] - 1, ink[inked]
    area, darkness = np.bincount(mark), np.bincount(mark, dark) / np.bincount(mark)
    main = np.bincount(mark, dark * dark * weight[inked]).argmax()
    boxes = np.array([[r.start, c.start, r.stop, c.stop] for r, c in ndimage.find_objects(marks)])
    inside = (boxes[:, :2] > 0).all(1) & (boxes[:, 2:] < inked.shape).all(1)
    alike = inside & (area >= 0.04 * area[main]) & (darkness >= 0.65 * darkness[main])
    kept = np.arange(count) == main
    for _ in range(3):
        start, stop = boxes[kept, :2].min(0), boxes[kept, 2:].max(0)
        gaps = np.maximum(boxes[:, :2] - stop, start - boxes[:, 2:]).max(1)
        kept |= alike & (gaps < 0.3 * (stop - start).max())
    figure: Mask = np.append(False, kept)[marks]
    return figure


def _is_written(figure: Mask, grey: Grey, paper: Grey, sheet: Mask) -> bool:
    """A figure that fills the picture, or is light on dark, leaves only pieces or its holes."""
    if not figure.any():
        return False
    rows, columns = box = _box(figure)
    length = max(figure[box].shape)
    if not (rows.start and columns.start and rows.stop < len(grey) and columns.stop < len(grey.T)):
        return False
    is_blot = _thick_parts(figure[box], 0.3 * length).any()
    rim = ndimage.maximum_filter(figure, 7) & ~figure
    is_bold = _thick_parts(figure[box], max(grey.shape) / 40).any()
    runs_on = is_bold and np.mean(paper[rim] < 1.15 * np.quantile(grey[figure], 0.1) + 0.02) > 0.02
    has_room = _thick_parts(sheet, max(grey.shape) / 5).any()
    is_small = length < 0.8 * max(grey.shape) and 4 * figure.sum() < sheet.sum()
    return bool(has_room and is_small and not is_blot and not runs_on)
