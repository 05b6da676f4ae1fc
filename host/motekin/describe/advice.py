"""Which few streams a person should label next."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from motekin.describe.result import StreamResult, Suggestion

_MOST_SUGGESTIONS = 8
# A typical member is as easily found among this many as among all.
_SAMPLE = 24


def label_next(streams: Sequence[StreamResult], distance: Callable[[int, int], float]) -> list[Suggestion]:
    """The most typical member of each group of unknown streams, largest group first. All `streams` have a sketch."""
    groups = defaultdict(list)
    for index, stream in enumerate(streams):
        if stream.status == "unknown":
            groups[("alone", index) if stream.cluster is None else ("cluster", stream.cluster)].append(index)
    sizes: dict[int, int] = {}
    reach: dict[int, float] = {}
    for members in sorted(groups.values(), key=len, reverse=True):
        sample = members[:: len(members) // _SAMPLE + 1]
        typical = min(sample, key=lambda one: sum(distance(one, other) for other in sample))
        # One kind forms a cluster in every cell, and one label serves them all.
        twins = [at for at in sizes if streams[at].cell != streams[typical].cell and distance(at, typical) <= reach[at]]
        if twins:
            sizes[twins[0]] += len(members)
        elif len(sizes) < _MOST_SUGGESTIONS:
            sizes[typical] = len(members)
            reach[typical] = max(distance(typical, other) for other in sample)
    ranked = sorted(sizes, key=lambda at: -sizes[at])
    return [Suggestion(streams[at].device, streams[at].channel, sizes[at]) for at in ranked]
