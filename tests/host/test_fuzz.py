import pytest

import fuzz


@pytest.mark.parametrize("target", fuzz.TARGETS, ids=lambda target: target.__name__)
def test_changed_input_is_read_or_refused(target):
    assert fuzz.run(target, 5000, seed=1) >= 100
