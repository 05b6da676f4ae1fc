"""Against an imitation of a WoT directory, on loopback."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from motekin.discovery import _directory, read_directory
from motekin.errors import InputError

THINGS = [{"@context": "td", "id": f"urn:n{n}", "title": f"n{n}", "description": "Rain gauge"} for n in range(5)]
IDS = [thing["id"] for thing in THINGS]


@pytest.fixture
def serve():
    """Starts a server whose `answer(offset, path)` gives status, headers and JSON. Gives its URL and its log."""
    servers = []

    def start(answer):
        log = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                log.append((self.path, self.headers["Authorization"]))
                parts = urlsplit(self.path)
                status, headers, body = answer(int(parse_qs(parts.query).get("offset", [0])[0]), parts.path)
                self.send_response(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

            def log_message(self, *_):
                pass

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}", log

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def paged(offset, path, etag="v1"):
    links = [("Link", f'</things>; rel="canonical"; etag="{etag}"')]
    links += [("Link", f"<?offset={offset + 2}&limit=2>; rel=next")] if offset + 2 < len(THINGS) else []
    return 200, links, THINGS[offset : offset + 2]


@pytest.mark.parametrize("tail", ["/wot", "/wot/", "/wot/things"])
def test_every_page_is_read_with_the_token(serve, tail):
    url, log = serve(paged)
    assert [service.id for service in read_directory(url + tail, "secret")] == IDS
    queries = ("limit=500", "offset=2&limit=2", "offset=4&limit=2")
    assert log == [(f"/wot/things?{query}", "Bearer secret") for query in queries]


def test_a_collection_names_its_next_page_in_its_body(serve):
    url, _ = serve(lambda at, _: (200, [], {"members": THINGS[at : at + 3], "next": None if at else "?offset=3"}))
    assert [service.id for service in read_directory(url)] == IDS


def test_a_change_between_pages_starts_the_listing_again(serve):
    url, log = serve(lambda offset, path: paged(offset, path, etag=len(log) > 1))
    assert (len(read_directory(url)), len(log)) == (5, 6)


@pytest.mark.parametrize("how", ["redirect", "next"])
def test_the_token_never_goes_to_another_server(serve, how):
    other, other_log = serve(paged)
    answers = {"redirect": (302, [("Location", other)], []), "next": (200, [("Link", f"<{other}>; rel=next")], THINGS)}
    url, _ = serve(lambda *_: answers[how])
    with pytest.raises(InputError, match=other):
        read_directory(url, "secret")
    assert other_log == []


def test_a_redirect_within_the_server_is_followed(serve):
    url, log = serve(lambda at, path: paged(at, path) if path == "/things/" else (301, [("Location", "/things/")], []))
    assert len(read_directory(url, "secret")) == 5
    assert {token for _, token in log} == {"Bearer secret"}


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((401, [], {}), "401 .*MOTEKIN_TOKEN"),
        ((500, [], {}), "answered 500"),
        ((200, [], b"<html>"), "not valid JSON"),
        ((200, [], {"title": "x"}), "not a list"),
        ((200, [("Link", "</things?offset=1>; rel=next")], THINGS), "never end"),
        ((200, [], b" " * 5000), "over the limit"),
        ((200, [("Content-Length", "99")], b"[]"), "cut short"),
    ],
)
def test_a_bad_answer_is_one_message_without_the_token(serve, monkeypatch, answer, message):
    monkeypatch.setattr(_directory, "MAX_BYTES", 4000)
    url, _ = serve(lambda *_: answer)
    with pytest.raises(InputError, match=message) as caught:
        read_directory(url, "secret")
    assert "secret" not in str(caught.value)


def test_an_unusable_thing_is_left_out_with_a_message(serve):
    url, _ = serve(lambda *_: (200, [], [THINGS[0], {"@context": "td"}, 5]))
    said = []
    assert [service.id for service in read_directory(url, say=said.append)] == IDS[:1]
    assert said == [
        f"Left out 2 of the directory's Things. The first: {url}/things?limit=500, item 2: "
        "not a Thing Description: it has no title"
    ]


def test_a_silent_server_times_out(monkeypatch):
    monkeypatch.setattr(_directory, "TIMEOUT_S", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(InputError, match="timed out"):
        read_directory(f"http://127.0.0.1:{silent.getsockname()[1]}")


def test_a_token_is_not_sent_in_clear_unless_allowed(serve, monkeypatch):
    url, log = serve(paged)
    monkeypatch.setattr(_directory, "travels_in_clear", lambda _: True)  # as if the imitation were across a network
    with pytest.raises(InputError, match="--allow-http"):
        read_directory(url, "secret")
    assert log == []
    assert len(read_directory(url, "secret", allow_http=True)) == len(read_directory(url)) == 5


def test_only_https_and_loopback_hide_a_token():
    urls = ["https://farm.invalid", "http://localhost", "http://[::1]", "http://farm.invalid"]
    assert [_directory.travels_in_clear(url) for url in urls] == [False, False, False, True]


def test_a_bad_url_or_token_sends_nothing(serve):
    url, log = serve(paged)
    for bad in (url.removeprefix("http://"), url + "x", url.replace("//", "//me:secret@")):
        with pytest.raises(InputError, match="--directory") as caught:
            read_directory(bad)
        assert "secret" not in str(caught.value)
    with pytest.raises(InputError, match="token"):
        read_directory(url, "two\nlines")
    assert log == []
