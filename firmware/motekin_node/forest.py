"""Joins every stream to the labelled ones, shortest link first, comparing each pair once and storing none."""

from array import array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

NO_OWNER = 255
FAR = 4095  # no distance is greater

_TAKEN = 110  # how much longer a link counts if the stream's device already has that kind


def filled(rows: int, value: int) -> "array[int]":
    return array("h", [value] * rows)


class Forest:
    """Prim's spanning forest with a root at each seed. Without seeds it is one tree, of kind 0, rooted at row 0.

    Each array has an entry a row:

        order     the rows as they joined, roots first
        kind      the kind of the row's root: a candidate, not yet a name
        parent    the row that it joined, or -1 for a root
        link      the distance to that row
        next_link the distance to the nearest row of another kind at that moment
        clash     1 if its device already had a stream of its kind
        radius    the distance to its second nearest neighbour
    """

    def __init__(
        self, seeds: bytearray, owners: bytes, distance: "Callable[[int, int], int]", pause: "Callable[[], object]"
    ) -> None:
        rows = len(seeds)
        self.order = array("h")
        self.kind, self.clash = bytearray(seeds), bytearray(rows)
        self.radius, nearest = filled(rows, FAR), filled(rows, FAR)
        self.parent, self.link = filled(rows, -1), filled(rows, FAR + 1)
        self.next_link, next_parent = filled(rows, FAR + 1), filled(rows, -1)
        next_clash = bytearray(rows)
        # A waiting row holds two offers: from its nearest joined row, and from the nearest of another kind.
        first, second = (self.link, self.parent, self.clash), (self.next_link, next_parent, next_clash)
        kind, radius, link, next_link = self.kind, self.radius, self.link, self.next_link
        roots = [row for row in range(rows) if seeds[row]] or [0]
        waiting = list(range(rows))
        best = 0
        while waiting:
            pause()
            if len(self.order) < len(roots):
                row = roots[len(self.order)]
                self.parent[row], link[row], self.clash[row] = -1, 0, 0
            else:
                row = best
                if next_link[row] + _TAKEN * next_clash[row] < link[row] + _TAKEN * self.clash[row]:
                    for ours, theirs in zip(first, second):
                        ours[row], theirs[row] = theirs[row], ours[row]
                kind[row] = kind[self.parent[row]]
            waiting.remove(row)
            holders = {owners[other] for other in self.order if kind[other] == kind[row] > 0}
            holders.discard(NO_OWNER)
            self.clash[row] = owners[row] in holders
            if kind[row] and owners[row] != NO_OWNER:
                holders.add(owners[row])
            self.order.append(row)
            least = 2 * FAR
            for other in waiting:
                length = distance(row, other)
                for end in (row, other):
                    if length < radius[end]:
                        radius[end], nearest[end] = max(length, nearest[end]), min(length, nearest[end])
                same = kind[self.parent[other]] == kind[row]
                if length < link[other]:
                    if not same:
                        for ours, theirs in zip(first, second):
                            theirs[other] = ours[other]
                    link[other], self.parent[other], same = length, row, True
                elif length < next_link[other] and not same:
                    next_link[other], next_parent[other] = length, row
                if same:
                    self.clash[other] = owners[other] in holders
                elif kind[next_parent[other]] == kind[row]:
                    next_clash[other] = owners[other] in holders
                cost = min(link[other] + _TAKEN * self.clash[other], next_link[other] + _TAKEN * next_clash[other])
                if cost < least:
                    best, least = other, cost
