"""What changed between two frames, place by place. OpenCV is an extra, so it is imported only when it is used."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from strode.data import Picture
from strode.data.frames import CELL, SMALLEST_SIDE

SHIFT_X, SHIFT_Y, CHANGE, UNEXPLAINED, TEXTURE = range(5)

Field = NDArray[np.float16]


def optical_flow(earlier: Picture, later: Picture) -> NDArray[Any]:
    """(y, x, 2) in pixels, between grey frames, by dense inverse search."""
    import cv2

    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    solver.setFinestScale(1)
    solver.setVariationalRefinementIterations(0)
    return np.asarray(solver.calc(earlier, later, None))  # type: ignore[call-overload]


def shifted(picture: NDArray[Any], flow: NDArray[Any]) -> NDArray[Any]:
    """The picture as read at each pixel plus its flow."""
    import cv2

    xs, ys = (np.arange(side, dtype=np.float32) for side in picture.shape[1::-1])
    return cv2.remap(
        picture, flow[..., 0] + xs, flow[..., 1] + ys[:, None], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )


def measure(earlier: Picture, later: Picture) -> Field:
    """(quantity, y, x) on the earlier frame's cells: the flow, the mean change in grey level,
    the part of that which the flow leaves, and the mean gradient.
    """
    import cv2

    def pooled(image: NDArray[Any]) -> NDArray[Any]:
        return cv2.resize(image, None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA)

    flow = optical_flow(earlier, later)
    before, after = (cv2.GaussianBlur(frame.astype(np.float32), (3, 3), 0) for frame in (earlier, later))
    change, unexplained = np.abs(after - before), np.abs(shifted(after, flow) - before)
    texture = cv2.magnitude(cv2.Sobel(before, -1, 1, 0, scale=1 / 8), cv2.Sobel(before, -1, 0, 1, scale=1 / 8))
    # Flow counts where there is an edge to show it, and more where that edge moved.
    weight = texture * (change + 1) + 1e-3
    shifts = [pooled(flow[..., axis] * weight) / pooled(weight) for axis in range(2)]
    return np.stack([*shifts, pooled(change), pooled(unexplained), pooled(texture)]).astype(np.float16)


def between(earlier: Picture, later: Picture, share: float, follow: bool) -> Picture:
    """The colour frame `share` of the way from one to the other: along the flow, or else as a plain fade."""
    import cv2

    if follow and min(earlier.shape[:2]) >= SMALLEST_SIDE:
        one, other = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY).astype(np.uint8) for frame in (earlier, later))
        flow = (1 - share) * optical_flow(one, other) - share * optical_flow(other, one)
        earlier, later = shifted(earlier, -share * flow), shifted(later, (1 - share) * flow)
    return np.asarray(cv2.addWeighted(earlier, 1 - share, later, share, 0), np.uint8)
