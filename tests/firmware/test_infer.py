import random

from motekin_node.infer import infer
from motekin_node.metric import PRIOR
from motekin_node.sketch import Sketcher


def test_one_label_a_kind_names_the_rest():
    rng = random.Random(0)
    table = b""
    for level, noise in [(21, 0.1)] * 5 + [(600, 9)] * 5:
        sketcher = Sketcher()
        for time_s in range(200):
            sketcher.add(time_s, round(rng.gauss(level, noise), 2))
        table += sketcher.sketch()
    verdicts = infer(table, bytes([1, 0, 0, 0, 0, 2, 0, 0, 0, 0]), bytes(range(10)), PRIOR)
    assert list(verdicts.kind) == [1] * 5 + [2] * 5
