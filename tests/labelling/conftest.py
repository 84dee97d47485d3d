import itertools
import json
import shutil
from datetime import datetime, timedelta
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base

import fgdg
from fgdg.labelling.label import serving

# No few letters tell most of them apart.
NAMES = ["<img src=x onerror=alert(1)>", "=1+1", "héron", *(f"tomato leaf blight {n}" for n in range(101, 128))]
COLOURS = list(itertools.product((70, 130, 190), (70, 130, 190), (50, 100, 150, 200)))


def photograph(file, colour, draws, exif=b""):
    pixels = np.add(colour, draws.normal(0, 5, 3)) + draws.normal(0, 12, (8, 8, 3))
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, exif=exif)


@pytest.fixture(scope="session")
def pile(tmp_path_factory):
    """A probe on 30 colours, and a darker site of two cameras and three weeks, whose first two images are a burst."""
    root = tmp_path_factory.mktemp("labelling")
    draws = np.random.default_rng(0)
    lines = ["path,label"]
    for number in range(4 * len(NAMES)):
        photograph(root / f"source/{number}.png", COLOURS[number % 30], draws)
        lines.append(f"source/{number}.png,{NAMES[number % 30]}")
    (root / "source.csv").write_text("\n".join(lines), encoding="utf-8")
    small = {"model": {"pretrained": False}, "data": {"image_size": 16}, "trainer": {"accelerator": "cpu"}}
    run = fgdg.fit(root / "source.csv", backbone="test_resnet", figures=False, output=root / "runs", **small)
    truth = {}
    for number in range(151):
        burst = max(0, number - 1)
        exif = Image.Exif()
        exif[Base.Model] = ("<i>north", "south")[burst % 2]
        exif[Base.DateTime] = f"{datetime(2024, 1, 1) + timedelta(hours=3 * burst, seconds=number):%Y:%m:%d %H:%M:%S}"
        photograph(root / f"site/{number:03}.png", np.multiply(COLOURS[burst % 30], 0.85), draws, exif)
        truth[f"{number:03}.png"] = NAMES[burst % 30]
    model = fgdg.load_model(run.checkpoint)
    return SimpleNamespace(root=root, ckpt=run.checkpoint, model=model, images=root / "site", truth=truth, names=NAMES)


class Client:
    """Calls a page's server as its script does."""

    def __init__(self, address, folder):
        self.address = address
        self.folder = folder

    def request(self, path, body=None, headers=None):
        parts = urlsplit(self.address)
        connection = HTTPConnection(parts.hostname, parts.port)
        target = path if path.startswith("/") else parts.path + path
        connection.request("GET" if body is None else "POST", target, body, headers or {})
        response = connection.getresponse()
        answer = SimpleNamespace(status=response.status, headers=response.headers, body=response.read())
        connection.close()
        return answer

    def ask(self, action, status=200, **request):
        answer = self.request(action, json.dumps(request))
        assert answer.status == status, answer.body
        return json.loads(answer.body)

    def label(self, screen, cards, labels, status=200):
        return self.ask("label", status, screen=screen, ids=[card["id"] for card in cards], labels=labels)

    def review(self, start=0, order="class", **filters):
        return self.ask("review", filters=filters, order=order, start=start)


@pytest.fixture
def client_of():
    return Client


@pytest.fixture
def served(pile, tmp_path):
    with serving(pile.model, pile.images, tmp_path / "out") as address:
        yield Client(address, tmp_path / "out")


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("there is no chromium on the PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def new_tab(browser):
    """Opens an address. No script may fail or raise a dialog, and nothing may come from elsewhere."""
    context = browser.new_context(viewport={"width": 1280, "height": 760})
    faults = []

    def open_tab(address):
        tab = context.new_page()
        tab.fetched = []
        tab.on("pageerror", faults.append)
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        tab.on("request", lambda request: tab.fetched.append(request.url))
        tab.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        tab.goto(address)
        return tab

    yield open_tab
    context.close()
    assert faults == []
