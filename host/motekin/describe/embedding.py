"""Places streams on a plane, so that similar ones lie close together."""

from collections.abc import Callable

import numpy as np

_LANDMARKS = 24
_ROUNDS = 60


def embed(count: int, distance: Callable[[int, int], float]) -> np.ndarray:
    """An (x, y) for each of `count` streams, given their distance by index. The cost is linear in `count`."""
    if count < 2:
        return np.zeros((count, 2))
    landmarks, apart = _landmarks(count, distance)
    if not apart.any():
        return np.zeros((count, 2))
    points = _relax(_project(landmarks, apart), landmarks, apart)
    return np.column_stack([points.real, points.imag])


def _landmarks(count: int, distance: Callable[[int, int], float]) -> tuple[list[int], np.ndarray]:
    """Each landmark is the stream farthest from those before it. Returns them, and every stream's distance to each."""
    landmarks: list[int] = []
    columns = []
    nearest = np.full(count, np.inf)
    while len(landmarks) < _LANDMARKS and nearest.any():
        landmarks.append(int(nearest.argmax()))
        columns.append(np.array([distance(landmarks[-1], other) for other in range(count)], dtype=float))
        nearest = np.minimum(nearest, columns[-1])
    return landmarks, np.column_stack(columns)


def _project(landmarks: list[int], apart: np.ndarray) -> np.ndarray:
    """Classical scaling of the landmarks, extended to every point. Points are complex numbers."""
    squares = apart**2
    inner = -0.5 * (squares - squares[landmarks].mean(axis=0))
    inner -= inner.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(inner[landmarks])
    values, vectors = values[:-3:-1], vectors[:, :-3:-1]
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), [0, 1]])  # the same picture on every machine
    return inner @ (vectors / np.sqrt(np.maximum(values, 1e-6 * values[0]))) @ np.array([1, 1j])


def _relax(points: np.ndarray, landmarks: list[int], apart: np.ndarray) -> np.ndarray:
    """Classical scaling lays kinds on one another if they differ in a third direction. Short distances mend that."""
    weights = 1 / (apart + 0.05 * apart.mean()) ** 2
    weights /= weights.sum(axis=1, keepdims=True)
    for _ in range(_ROUNDS):
        offsets = points[:, None] - points[landmarks]
        wanted = points[landmarks] + apart * offsets / np.maximum(np.abs(offsets), 1e-12)
        points = (points + (weights * wanted).sum(axis=1)) / 2
    return points
