import json
import os
import socket
import subprocess
import sys
from functools import partial

import pytest

from motekin.discovery import DEFAULT_MODEL


@pytest.fixture
def catalog(tmp_path, site):
    lines = ({"id": s.id, "name": s.name, "description": s.function, "place": s.place} for s in site)
    (tmp_path / "c.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    (tmp_path / "q.txt").write_text("barn humidity\nunicorn\n")
    return tmp_path / "c.jsonl"


@pytest.fixture
def run(command_line):
    return partial(command_line, "search")


@pytest.mark.parametrize("method", ["hybrid", "btm", "BM25", "tf-idf"])
def test_json_answers_each_query(run, catalog, method):
    args = "--catalog", catalog, "--queries", catalog.with_name("q.txt"), "--limit", 2, "--method", method, "--json"
    (code, out, err), again = run(*args), json.loads(run(*args)[1])
    first, second = json.loads(out)["results"]
    assert (code, first["query"], first["hits"][0]["id"]) == (0, "barn humidity", "barn-air")
    assert (second, err) == ({"query": "unicorn", "hits": []}, "Nothing matches 'unicorn'.\n")
    assert (json.loads(out)["cached"], again["cached"], again["results"]) == (False, True, [first, second])


def test_a_query_needs_no_quotes_and_gives_a_table(run, catalog):
    _, out, _ = run("is", "the", "greenhouse", "stuffy", "--catalog", catalog, "--limit", 1)
    header, _, row = out.splitlines()
    assert header.split() == ["score", "name", "place", "function", "id"]
    assert row.split()[1:] == ["node", "20", "greenhouse", "CO2", "greenhouse-co2"]


def test_filters_alone_list_and_groups_browse(run, catalog):
    assert "barn-co2" in run("--catalog", catalog, "--quantity", "co2", "--place", "barn")[1]
    groups = json.loads(run("--catalog", catalog, "--groups", "--quantity", "co2", "--json")[1])["groups"]
    assert groups == [{"title": "Carbon dioxide", "ids": ["barn-co2", "greenhouse-co2", "office-co2"]}]


def test_the_token_comes_from_a_file_or_else_the_environment(run, tmp_path, site, monkeypatch):
    tokens = []
    monkeypatch.setattr("motekin.discovery.read_directory", lambda url, token, **_: tokens.append(token) or site)
    monkeypatch.setenv("MOTEKIN_TOKEN", "from-environment")
    (tmp_path / "token").write_text("from-file\r\n")
    assert "barn-co2" in run("co2", "--directory", "imitated")[1]
    run("co2", "--directory", "imitated", "--token-file", tmp_path / "token")
    assert tokens == ["from-environment", "from-file"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((), "give a query"),
        (("rain", "--groups"), "only one of"),
        (("rain", "--directory", "x"), "either --catalog or --directory"),
        (("rain", "--method", "lsa"), "--method 'lsa'"),
        (("rain", "--topics", 5), "--method btm"),
        (("rain", "--model", "/no/such/folder"), "neither a folder nor a hub name"),
        (("--queries", "missing.txt"), "missing.txt: No such file"),
    ],
)
def test_a_mistake_exits_2_with_one_message(run, catalog, args, message):
    code, out, err = run(*args, "--catalog", catalog)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_without_the_extra_search_says_so_once_and_works(run, catalog, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    code, out, err = run("--catalog", catalog, "--queries", catalog.with_name("q.txt"), "--model", DEFAULT_MODEL)
    assert (code, err.count('pip install ".[cloud]"')) == (0, 1)
    assert "barn-air" in out


def test_a_hub_that_never_answers_does_not_hang_the_command(catalog, tmp_path):
    script = "from motekin import cli, discovery; discovery._encoder.REACH_TIMEOUT_S = 0.5; cli.main()"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path / "hub")}
        command = [sys.executable, "-c", script, "search", "stuffy", "--catalog", catalog, "--model", DEFAULT_MODEL]
        env = {**os.environ, **hub, "HF_HOME": str(tmp_path / "hub")}
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr.count("\n")) == (0, 1)
    assert "without the sentence model" in done.stderr
    assert "barn-co2" in done.stdout
