"""The distance between two sketches: a weighted sum over named features."""

FEATURES = ("level", "spread", "step", "resolution", "repeats", "roughness")
WEIGHT_TOTAL = 32768
PRIOR = (16384, 3072, 4096, 5120, 2048, 2048)

_STARTS = (0, 5, 7, 9, 10, 11, 12)


def parts(a: bytes, b: bytes) -> list[int]:
    """How far apart two sketches are under each feature, 0 to 4095."""
    return [
        16 * sum(abs(a[i] - b[i]) for i in range(start, end)) // (end - start)
        for start, end in zip(_STARTS, _STARTS[1:])
    ]


def blend(learned: tuple[int, ...], labelled: int, kinds: int) -> tuple[int, ...]:
    """The weights to use: the more labels, the more of the learned ones, up to half."""
    share = min(labelled, 64) if kinds > 1 else 0
    weights = [(prior * (128 - share) + weight * share) // 128 for prior, weight in zip(PRIOR, learned)]
    weights[0] += WEIGHT_TOTAL - sum(weights)
    return tuple(weights)
