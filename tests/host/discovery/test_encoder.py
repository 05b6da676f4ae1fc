"""The real sentence model, by name. The first run downloads 23 MB."""

import numpy as np
import pytest

from motekin.discovery import DEFAULT_MODEL, Index, load_encoder
from motekin.discovery._encoder import _from_hub
from motekin.errors import InputError


@pytest.fixture(scope="module")
def model():
    return load_encoder(DEFAULT_MODEL, say=pytest.fail)


def test_the_model_understands_words_that_the_vocabulary_lacks(model, site, shop):
    index, plain = Index(site + shop, encoder=model), Index(site + shop)
    for query, first in [("did somebody sneak past the hallway", "pir"), ("cat food dispenser", "feed")]:
        assert index.search(query)[0].id.startswith(first)
        assert plain.search(query) == []
    assert index.search("Is the greenhouse stuffy")[0].id == "greenhouse-co2"
    for query in ("qwertyuiop", "who won the world cup", "unicorn", "wind speed in the barn"):
        assert index.search(query) == []


def test_a_real_word_is_not_taken_for_a_typo(model):
    assert (model.knows("later"), model.knows("humdity")) == (True, False)


def test_a_vector_does_not_depend_on_its_batch_or_overflow_on_a_long_text(model):
    texts = ["rain gauge", "word " * 5000, "", *(f"door sensor {n}" for n in range(16))]
    assert np.array_equal(model.encode(texts)[0], model.encode(texts[:1])[0])


def test_a_folder_holds_the_same_model_or_is_a_mistake(model, tmp_path):
    with pytest.raises(InputError, match=r"needs tokenizer\.json"):
        load_encoder(tmp_path)
    tokenizer, weights = _from_hub(DEFAULT_MODEL)
    (tmp_path / "tokenizer.json").symlink_to(tokenizer)
    (tmp_path / "model.onnx").write_bytes(b"cut short")
    with pytest.raises(InputError, match="not a usable sentence model"):
        load_encoder(tmp_path)
    (tmp_path / "model_quantized.onnx").symlink_to(weights)
    assert load_encoder(tmp_path).fingerprint == model.fingerprint
