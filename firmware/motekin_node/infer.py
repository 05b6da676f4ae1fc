"""Names streams from the table of sketches. Integers only, so that every node reaches the same verdicts."""

from array import array

from .metric import WEIGHT_TOTAL, parts
from .sketch import SKETCH_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

NO_OWNER = 255
GIVEN, NEAR, SPREAD, STRANGER, AMBIGUOUS, NO_LABELS = range(6)


class Verdicts:
    """What was concluded about each row of the table, in parallel arrays."""

    def __init__(self, rows: int) -> None:
        self.kind = bytearray(rows)
        self.confidence = bytearray(rows)
        self.core = bytearray(rows)
        self.reason = bytearray(rows)
        self.doubt = bytearray(rows)
        self.cluster = array("h", [-1] * rows)
        self.kin = array("h", self.cluster)
        self.rival = array("h", self.cluster)
        self.kin_distance = array("H", bytes(2 * rows))
        self.rival_distance = array("H", bytes(2 * rows))


def infer(
    sketches: bytes, kinds: bytes, owners: bytes, weights: tuple[int, ...], pause: "Callable[[], object] | None" = None
) -> Verdicts:
    """Clusters the rows and names those that have clear labelled kin."""
    count = len(kinds)
    out = Verdicts(count)
    rows = [sketches[i * SKETCH_BYTES : (i + 1) * SKETCH_BYTES] for i in range(count)]
    near, radius = [], []
    for i in range(count):
        if pause:
            pause()
        order = sorted(
            (sum(w * p for w, p in zip(weights, parts(rows[i], rows[j]))) // WEIGHT_TOTAL, j)
            for j in range(count)
            if j != i
        )
        near.append(order[:6])
        radius.append(2 * order[2][0] if count > 3 else -1)
        _name(out, i, kinds, [pair for pair in order if kinds[pair[1]]])
    links = [[j for d, j in near[i] if d <= min(radius[i], radius[j])] for i in range(count)]
    for i in range(count):
        if len(links[i]) >= 2:
            out.core[i], out.cluster[i] = 1, i
    changed = True
    while changed:
        changed = False
        for i in range(count):
            for j in links[i]:
                if out.core[i] and out.core[j] and out.cluster[i] != out.cluster[j]:
                    out.cluster[i] = out.cluster[j] = min(out.cluster[i], out.cluster[j])
                    changed = True
    return out


def _name(out: Verdicts, i: int, kinds: bytes, labelled: list[tuple[int, int]]) -> None:
    kind = kinds[i] or (kinds[labelled[0][1]] if labelled else 0)
    for distance, j in reversed(labelled):
        if kinds[j] == kind:
            out.kin[i], out.kin_distance[i] = j, distance
        else:
            out.rival[i], out.rival_distance[i] = j, distance
    if kinds[i]:
        out.kind[i], out.confidence[i], out.reason[i] = kind, 100, GIVEN
    elif not kind:
        out.reason[i] = NO_LABELS
    elif out.kin_distance[i] > 280:
        out.reason[i] = STRANGER
    elif out.rival[i] >= 0 and 3 * out.kin_distance[i] >= 2 * out.rival_distance[i]:
        out.reason[i] = AMBIGUOUS
    else:
        out.kind[i], out.confidence[i], out.reason[i] = kind, 100 - out.kin_distance[i] // 8, NEAR
