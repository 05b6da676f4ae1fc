from dataclasses import replace

import pytest

from motekin.discovery import METHODS, Index, Service, _cache, cached_index

QUERIES = ("temperature", "th2041", "door open", "vigil")


@pytest.mark.parametrize("method", METHODS)
def test_an_unchanged_catalogue_is_not_indexed_again(shop, encoder, method, monkeypatch):
    built, was_cached = cached_index(shop, encoder=encoder, method=method)
    assert not was_cached
    encoder.texts.clear()
    upsert = Index.upsert
    monkeypatch.setattr(Index, "upsert", lambda _, *services: services and pytest.fail("indexed again"))
    loaded, was_cached = cached_index(shop[::-1], encoder=encoder, method=method)
    assert (was_cached, encoder.texts) == (True, [])
    for index in (built, loaded):
        upsert(index, Service("new", "Vigil T9", "Door sensor with temperature"))
    assert [loaded.search(query) for query in QUERIES] == [built.search(query) for query in QUERIES]
    assert loaded.groups() == built.groups()


def test_a_changed_catalogue_encodes_only_its_new_texts(shop, encoder):
    cached_index(shop, encoder=encoder)
    encoder.texts.clear()
    shop[0] = replace(shop[0], function="Rain gauge")
    index, was_cached = cached_index(shop, encoder=encoder)
    assert (was_cached, encoder.texts) == (False, ["Rain gauge"])
    fresh = Index(shop, encoder=encoder)
    assert [index.search(query) for query in (*QUERIES, "rain")] == [fresh.search(q) for q in (*QUERIES, "rain")]


def test_another_model_shares_nothing(shop, encoder):
    cached_index(shop, encoder=encoder)
    encoder.fingerprint, encoder.texts = "another", []
    assert not cached_index(shop, encoder=encoder)[1]
    assert shop[0].function in encoder.texts
    assert not cached_index(shop)[1]


def test_a_damaged_file_is_built_again(shop, tmp_path):
    cached_index(shop, tmp_path)
    (path,) = tmp_path.glob("*.index")
    path.write_bytes(path.read_bytes()[:-40])
    assert [cached_index(shop, tmp_path)[1] for _ in range(2)] == [False, True]


def test_a_folder_that_cannot_be_written_costs_one_message(shop, tmp_path):
    (tmp_path / "file").touch()
    said = []
    index, _ = cached_index(shop, tmp_path / "file" / "cache", say=said.append)
    assert (index.search("leak")[0].id, len(said)) == ("leak", 1)


def test_the_cache_is_bounded_and_private(shop, tmp_path, monkeypatch):
    folder = tmp_path / "indexes"
    monkeypatch.setattr(_cache, "MAX_FILES", 3)
    for count in range(1, 6):
        cached_index(shop[:count], folder, method="bm25")
    assert len(list(folder.iterdir())) == 3
    assert folder.stat().st_mode & 0o077 == 0
    monkeypatch.setattr(_cache, "MAX_BYTES", 1500)
    cached_index(shop[:1], folder, method="tfidf")
    assert 0 < sum(path.stat().st_size for path in folder.iterdir()) <= 1500
