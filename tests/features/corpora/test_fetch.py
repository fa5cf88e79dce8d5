"""Downloads, against a server on loopback. The publishers are never contacted."""

import gzip
import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from features.corpora import fetch as module
from features.corpora.fetch import fetch
from features.corpora.sources import SOURCES, Source, SourceFile
from features.errors import UserError

TEXT = b"hello world\n"
SHA256 = f"sha256:{hashlib.sha256(TEXT).hexdigest()}"
BLOB_ID = "git:3b18e512dba79e4c8300dd08aeb37f8e728b8dad"  # by `git hash-object`
PAGES = {
    "/text": TEXT,
    "/packed": gzip.compress(TEXT),
    "/damaged": gzip.compress(TEXT)[:-6],
    "/page": b"<!DOCTYPE html>Log in",
    "/cut": TEXT,
}


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path not in PAGES:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", len(PAGES[self.path]) + 99 * (self.path == "/cut"))
        self.end_headers()
        self.wfile.write(PAGES[self.path])

    def log_message(self, *_):
        pass


@pytest.fixture
def workspace(empty_workspace):
    return empty_workspace


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def offer(server, monkeypatch):
    """Makes "demo" the only source, so that no test can reach a real one."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def offer(*pages, port=server.server_port, **checks):
        file = SourceFile("a.txt", tuple(f"http://127.0.0.1:{port}/{p}" for p in pages), **checks)
        monkeypatch.setattr(module, "SOURCES", {"demo": Source("Demo", "CC0", "Us", (file,))})

    return offer


@pytest.mark.parametrize(
    ("page", "checksum"), [("text", SHA256), ("text", BLOB_ID), ("packed", SHA256), ("text", None)]
)
def test_a_file_is_checked_and_fetched_once(page, checksum, offer, server, tmp_path, caplog):
    offer(page, checksum=checksum)
    assert fetch("demo", tmp_path / "new") == fetch("demo", tmp_path / "new")
    assert [path.read_bytes() for path in (tmp_path / "new").iterdir()] == [PAGES[f"/{page}"]]
    assert server.asked == [f"/{page}"]
    assert "Licence: CC0" in caplog.text
    assert ("not verified" in caplog.text) == (checksum is None)


def test_a_spoilt_copy_is_replaced_from_the_first_address_that_serves(offer, tmp_path):
    offer("gone", "text", checksum=SHA256)
    (tmp_path / "a.txt").write_text("spoilt")
    assert fetch("demo", tmp_path)[0].read_bytes() == TEXT


@pytest.mark.parametrize(
    ("page", "checksum", "message"),
    [
        ("text", "sha256:00", f"checksum is {SHA256}, not sha256:00"),
        ("gone", None, "answered 404"),
        ("cut", None, "broke off"),
        ("damaged", None, "damaged archive"),
        ("page", None, "a web page"),
    ],
)
def test_a_failure_leaves_no_file(page, checksum, message, offer, tmp_path):
    offer(page, checksum=checksum)
    with pytest.raises(UserError, match=message):
        fetch("demo", tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_unconfirmed_checksum_only_warns(offer, tmp_path, caplog):
    offer("text", checksum="sha256:00", confirmed=False)
    assert fetch("demo", tmp_path)[0].read_bytes() == TEXT
    assert "differs from the copy that we tested" in caplog.text


def test_offline_it_says_what_to_get_and_how_to_add_it(offer, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        offer("text", port=deaf.getsockname()[1])
        with pytest.raises(UserError, match=r"(?s)offline.*/text\n.*probe data add demo PATH"):
            fetch("demo", tmp_path)


def test_an_unknown_name_lists_the_known(tmp_path):
    with pytest.raises(UserError, match=", ".join(SOURCES)):
        fetch("penn", tmp_path)


def test_the_command_adds_what_it_fetched(probe, workspace, offer):
    offer("text", checksum=SHA256)
    outcome = probe("data", "fetch", "demo")

    assert outcome.status == 0 and "Licence: CC0" in outcome.err
    assert workspace.sql("select text from sentences where corpus = 'demo'").item() == "hello world"
