import argparse
import socket
import sys
import threading
import types
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO

import pytest
import torch
from safetensors.torch import save

from fgdg.backbones import create_backbone
from fgdg.backbones.vmamba.model import VMamba
from fgdg.backbones.vmamba.variants import VARIANTS
from fgdg.backbones.weights import read_state_dict
from fgdg.errors import FgdgError

STATE = {"a.weight": torch.arange(6.0).view(2, 3)}


def pickled(content, **options):
    stream = BytesIO()
    torch.save(content, stream, **options)
    return stream.getvalue()


def read(content, folder, suffix=""):
    (folder / f"weights{suffix}").write_bytes(content)
    return read_state_dict(folder / f"weights{suffix}")


FILES = {
    "safetensors": save(STATE),
    "plain": pickled(STATE),
    "before torch 1.6": pickled(STATE, _use_new_zipfile_serialization=False),
    "training": pickled({"model": STATE, "epoch": 3, "args": argparse.Namespace(lr=0.1)}),
    "moving average": pickled({"model": {"a.weight": torch.zeros(2, 3)}, "model_ema": STATE}),
    "distributed": pickled({"state_dict": {"module.a.weight": STATE["a.weight"]}}),
}
BAD_FILES = {
    "web page": b"<!DOCTYPE html><title>Sign in</title>",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "cut short": pickled(STATE)[:-40],
    "damaged": pickled({"a": torch.ones(64)}).replace(torch.ones(64).numpy().tobytes(), bytes(256)),
    "not a weight file": b"",
    "no state dict": pickled({"epoch": 3}),
    "not safe to load": pickled(torch.nn.Linear(1, 1)),
}


@pytest.mark.parametrize("kind", FILES)
def test_reads_each_container(kind, tmp_path):
    torch.testing.assert_close(read(FILES[kind], tmp_path, ".safetensors" if kind == "safetensors" else ""), STATE)


def test_reads_a_checkpoint_with_yacs_settings_without_yacs(tmp_path, monkeypatch):
    node = type("CfgNode", (dict,), {"__module__": "yacs.config"})
    settings = node(MODEL=node(DEPTHS=[2, 2]))
    settings.__dict__.update(__immutable__=True, __deprecated_keys__=set())
    with monkeypatch.context() as patch:
        for name in ("yacs", "yacs.config"):
            patch.setitem(sys.modules, name, types.SimpleNamespace(CfgNode=node))
        content = pickled({"model": STATE, "config": settings})
    torch.testing.assert_close(read(content, tmp_path), STATE)


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_gives_its_cause_and_a_remedy(message, tmp_path):
    with pytest.raises(FgdgError, match=rf"weights .*{message}.*\n.*pretrained.* file of weights$"):
        read(BAD_FILES[message], tmp_path)


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(FgdgError, match="no weight file at"):
        read_state_dict(tmp_path / "absent.pth")
    with pytest.raises(FgdgError, match="no weight file at"):
        read_state_dict(tmp_path)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_response(self.server.status)
        self.send_header("Content-Length", len(self.server.body) + self.server.withheld)
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def release(monkeypatch, tmp_path):
    """Makes a local port the home of `vmamba_mini`'s weights."""
    monkeypatch.setenv("FGDG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def at(port):
        url = f"http://127.0.0.1:{port}/%23tag/mini.pth"
        monkeypatch.setitem(VARIANTS, "vmamba_mini", VARIANTS["vmamba_mini"]._replace(url=url))

    return at


@pytest.fixture
def server(release):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.state = VMamba(VARIANTS["vmamba_mini"].architecture).state_dict()
        server.status, server.body, server.withheld, server.paths = 200, pickled({"model": server.state}), 0, []
        release(server.server_port)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_weights_are_downloaded_once(server, tmp_path):
    for _ in range(2):
        torch.testing.assert_close(create_backbone("vmamba_mini", True).net.state_dict(), server.state)
    assert server.paths == ["/%23tag/mini.pth"]
    assert [file.name for file in (tmp_path / "cache").iterdir()] == ["mini.pth"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"status": 404, "body": b""}, "HTTP 404"),
        ({"withheld": 100}, "could not download"),
        ({"body": BAD_FILES["web page"]}, "it is not a weight file"),
        ({"body": FILES["plain"]}, "does not hold a VMamba"),
    ],
)
def test_a_failed_download_names_the_address_and_is_not_cached(server, fault, message, tmp_path):
    vars(server).update(fault)
    with pytest.raises(FgdgError, match=message) as caught:
        create_backbone("vmamba_mini", True)
    assert VARIANTS["vmamba_mini"].url in str(caught.value)
    assert "model={'pretrained': 'FILE'}" in str(caught.value)
    assert not list((tmp_path / "cache").iterdir())


def test_a_server_that_refuses_the_connection(release):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        release(unheard.getsockname()[1])
        with pytest.raises(FgdgError, match=r"could not download .* \(ConnectionError\)"):
            create_backbone("vmamba_mini", True)


def test_a_cache_that_cannot_be_made(server, tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    with pytest.raises(FgdgError, match="set FGDG_CACHE"):
        create_backbone("vmamba_mini", True)
