"""The page in a real browser. The keys are pressed as a person would, and the store is then read from the disk."""

import re
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest
from playwright.sync_api import expect

import fgdg
from fgdg.images.pictures import contents
from fgdg.labelling import label as label_module
from fgdg.labelling.label import serving
from fgdg.labelling.server import Server
from fgdg.site.store import ASKED, PICKED, RANDOM, Store

pytestmark = pytest.mark.slow

SEEN = """() => {
  const ids = (selector) => [...document.querySelectorAll(selector)];
  const name = document.getElementById("about").textContent.split("·")[1].trim();
  const guess = ids("#options [aria-selected=true]")[0]?.dataset.name;
  const numbers = ids("#options [role=option]").map((row) => [row.dataset.name, row.firstChild.textContent]);
  return { name, guess, numbers: Object.fromEntries(numbers) };
}"""


def at_image(tab, place):
    expect(tab.locator("body[aria-busy=false] #about")).to_have_text(re.compile(rf"^{place} of \d+ "))
    return tab.evaluate(SEEN)


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def answer(tab, pile, places):
    """Give the true class by the fewest keys that the screen shows, and say how many each image took."""
    costs = {}
    for place in places:
        seen = at_image(tab, place)
        truth = pile.truth[seen["name"]]
        keys = ["Enter"] if seen.get("guess") == truth else [*seen["numbers"][truth], "Enter"]
        press(tab, *keys)
        costs[seen["name"]] = (seen.get("guess") == truth, len(keys))
    expect(tab.locator("#saved")).to_have_text("All saved")
    return costs


def stored(pile, folder):
    files = sorted(pile.images.iterdir())
    names = dict(zip(contents(files), (file.name for file in files), strict=True))
    with closing(Store(folder)) as store:
        return {names[key.content]: tuple(label) for key, label in store.labels().items()}


def test_the_four_jobs_by_keyboard(served, pile, new_tab, tmp_path):
    tab = new_tab(served.address)
    taught = answer(tab, pile, range(1, 13))
    expect(tab.locator("#advice")).to_contain_text("12 labels")
    taught |= answer(tab, pile, range(1, 13))
    assert len(taught) == 24
    assert {keys for is_right, keys in taught.values() if is_right} == {1}
    assert 1 < max(keys for is_right, keys in taught.values() if not is_right) <= 4
    expected = {name: (pile.truth[name], ASKED) for name in taught}
    assert stored(pile, served.folder) == expected

    expect(tab.locator("#advice")).to_contain_text("24 labels")
    tab.get_by_role("link", name="Check").press("Enter")
    expect(tab.locator("#interval")).to_have_text("not measured yet")
    assert at_image(tab, 1).get("guess") is None
    assert "".join(tab.locator("#strip figcaption").all_text_contents()) == ""
    checked = answer(tab, pile, range(1, 13))
    expect(tab.locator("#audited")).to_have_text("12")
    expect(tab.locator("#accuracy")).to_have_text(f"{served.ask('standing')['accuracy']['estimate']:.0%}")
    expect(tab.locator("#advice")).to_contain_text("Another 12 labels would narrow")
    expected |= {name: (pile.truth[name], RANDOM) for name in checked}
    assert stored(pile, served.folder) == expected

    tab.get_by_role("link", name="Review").press("Enter")
    tab.get_by_label("Camera").select_option("site <i>north")
    expect(tab.locator("#range")).to_have_text("1 to 48 of 76")
    tab.get_by_label("Day").select_option("2024-01-03")
    expect(tab.locator("body[aria-busy=false] #range")).to_have_text("1 to 4 of 4")
    tab.locator("#search").focus()
    press(tab, "Space", "Shift+ArrowRight", "Shift+ArrowRight", *"stoat", "Enter", "Enter")
    expect(tab.locator("#grid .saved b", has_text="stoat")).to_have_count(3)
    corrected = {name: label for name, label in stored(pile, served.folder).items() if label != expected.get(name)}
    assert len(corrected) == 3
    assert corrected == {name: ("stoat", expected.get(name, (None, PICKED))[1]) for name in corrected}

    tab.get_by_role("link", name="Results").press("Enter")
    expect(tab.locator("#verdict")).to_contain_text("On 12 audited images")
    expect(tab.locator("#differences")).to_contain_text("Darker")
    expect(tab.locator("#by-camera .name")).to_have_text(["site <i>north", "site south"])
    expect(tab.locator("#by-week .name")).to_have_text(["2024-01-01", "2024-01-08", "2024-01-15"])
    expect(tab.locator("#counts .name", has_text=pile.names[0])).to_have_count(1)
    with tab.expect_download() as download:
        tab.get_by_role("link", name="Download the counts").press("Enter")
    counts = pd.read_csv(download.value.path()).query("by == 'all'").set_index("label")
    assert "'=1+1" in counts.index
    low, high = counts.loc["stoat", ["low", "high"]]
    expect(tab.locator("#counts tr", has_text="stoat")).to_contain_text(f"{low} to {high}")
    tab.get_by_role("button", name="Save the model").press("Enter")
    assert "stoat" in fgdg.load_model(tab.locator("#model-file code").inner_text()).task.classes


def test_unknown_skip_undo_and_the_large_view(served, pile, new_tab):
    tab = new_tab(served.address)
    first = at_image(tab, 1)["name"]
    press(tab, "+")
    expect(tab.locator("#viewer img")).to_have_js_property("naturalWidth", 8)
    press(tab, "Escape", "-")
    second = at_image(tab, 2)["name"]
    press(tab, "?", *"stoat", "Enter")
    assert at_image(tab, 3).get("guess") == "stoat"  # It is marked, and not yet added.
    press(tab, "Escape", *"hero", "Enter")
    expect(tab.locator("#strip figcaption").nth(2)).to_have_text("héron")
    press(tab, "Control+z")
    at_image(tab, 3)
    assert stored(pile, served.folder) == {first: ("unknown", ASKED), second: ("", ASKED)}
    for _ in range(4):  # A key that is held down labels one image.
        tab.keyboard.down("Enter")
    tab.keyboard.up("Enter")
    expect(tab.locator("#strip .saved")).to_have_count(2)
    at_image(tab, 4)


def test_many_labels_are_confirmed_taken_back_and_restored_by_mouse(served, pile, new_tab):
    tab = new_tab(f"{served.address}#review")
    guesses = {card["name"]: (card["label"], PICKED) for card in served.review()["cards"][1:9]}
    cards = tab.locator("body[aria-busy=false] #grid figure")
    cards.nth(1).click()
    cards.nth(8).click(modifiers=["Shift"])
    tab.get_by_text("Their labels are right").click()
    expect(tab.locator("#grid .saved")).to_have_count(8)
    assert stored(pile, served.folder) == guesses
    tab.get_by_role("button", name="Select all on this page").click()
    tab.get_by_role("button", name="Remove label").click()
    expect(tab.locator("#grid .saved")).to_have_count(0)
    expect(tab.locator("#saved")).to_have_text("All saved")
    assert stored(pile, served.folder) == {}
    tab.get_by_role("button", name="Undo").click()
    expect(tab.locator("#grid .saved")).to_have_count(8)
    assert stored(pile, served.folder) == guesses


def test_a_reload_and_a_second_tab_show_the_same_round(served, pile, new_tab):
    tab = new_tab(served.address)
    done = answer(tab, pile, range(1, 6))
    sixth = at_image(tab, 6)["name"]
    tab.reload()
    assert at_image(tab, 6)["name"] == sixth
    other = new_tab(served.address)
    done |= answer(other, pile, range(6, 9))
    done |= answer(tab, pile, [6])  # This tab has not heard of those yet.
    tab.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    done |= answer(tab, pile, range(9, 13))
    assert len(done) == 12
    assert stored(pile, served.folder) == {name: (pile.truth[name], ASKED) for name in done}
    expect(tab.locator("#advice")).to_contain_text("12 labels")
    other.reload()
    assert at_image(other, 1)["name"] == at_image(tab, 1)["name"] not in done


def test_a_killed_server_loses_nothing_that_was_shown_as_saved(pile, new_tab, tmp_path):
    words = "label", pile.ckpt, pile.images, "--output", tmp_path, "--browser", "false"
    with subprocess.Popen([sys.executable, "-m", "fgdg", *words], stdout=subprocess.PIPE, text=True) as command:
        try:
            (address,) = re.findall(r"http://127\.0\.0\.1:\S+", command.stdout.readline())
            tab = new_tab(address)
            done = answer(tab, pile, range(1, 4))
        finally:
            command.kill()
        assert command.stdout.read() == ""
    press(tab, "Enter")
    expect(tab.get_by_role("alert")).to_contain_text("not saved, but all the earlier labels are. fgdg has stopped")
    at_image(tab, 4)
    expect(tab.locator("#strip .saved")).to_have_count(3)
    with serving(pile.model, pile.images, tmp_path, urlsplit(address).port) as address:
        press(tab, "Enter")
        expect(tab.get_by_role("alert")).to_contain_text("Open the new address")
        tab.goto(address)
        expect(tab.locator("#advice")).to_contain_text("3 labels")
        done |= answer(tab, pile, [1])
    assert len(done) == 4
    assert stored(pile, tmp_path) == {name: (pile.truth[name], ASKED) for name in done}


def test_a_full_disk_is_reported_and_the_label_can_be_given_again(served, pile, new_tab, monkeypatch):
    def on_a_full_disk(store, labels):
        with store.writing():
            raise sqlite3.OperationalError("database or disk is full")

    tab = new_tab(served.address)
    done = answer(tab, pile, [1])
    with monkeypatch.context() as patch:
        patch.setattr(Store, "record", on_a_full_disk)
        press(tab, "Enter")
        expect(tab.get_by_role("alert")).to_contain_text("disk is full; make room")
    expect(tab.locator("#strip .saved")).to_have_count(1)
    done |= answer(tab, pile, [2])
    expect(tab.get_by_role("alert")).to_be_hidden()
    assert stored(pile, served.folder).keys() == done.keys()


def test_typing_finds_one_of_1000_classes_and_only_thumbnails_in_sight_are_loaded(served, pile, new_tab):
    def with_more_classes(route):
        sheet = route.fetch().json()
        sheet["classes"] += [{"name": f"Genus{n // 10} species_{n}", "examples": [f"unseen-{n}"]} for n in range(970)]
        route.fulfill(json=sheet)

    tab = new_tab(f"{served.address}#review")
    expect(tab.locator("#grid figure")).to_have_count(48)
    expect(tab.locator("#grid img").first).to_have_js_property("naturalWidth", 8)
    in_sight = """() => [...document.querySelectorAll("main img")]
        .filter((image) => image.getBoundingClientRect().top < innerHeight && image.checkVisibility())
        .map((image) => new URL(image.dataset.source, location).href)"""
    assert {url for url in tab.fetched if "/pictures/" in url} <= set(tab.evaluate(in_sight))
    assert 0 < tab.locator("#grid img[src]").count() < 48

    tab.route("**/teach", with_more_classes)
    tab.get_by_role("link", name="Teach").click()
    name = at_image(tab, 1)["name"]
    assert [url for url in tab.fetched if "unseen" in url] == []
    press(tab, *"sp 912", "Enter")
    expect(tab.locator("#strip .saved")).to_have_count(1)
    assert stored(pile, served.folder) == {name: ("Genus91 species_912", ASKED)}


def test_a_narrow_window_needs_no_scrolling_sideways(served, new_tab):
    tab = new_tab(served.address)
    tab.set_viewport_size({"width": 360, "height": 700})
    for screen, part in {
        "Teach": "#strip img",
        "Check": "#standing",
        "Review": "#grid img",
        "Results": "#counts",
    }.items():
        tab.get_by_role("link", name=screen).first.click()
        expect(tab.locator(f"body[aria-busy=false] {part}").first).to_be_visible()
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360, screen


def test_the_page_shows_the_progress_until_the_images_are_ready(pile, new_tab, tmp_path, monkeypatch):
    opened = threading.Event()
    monkeypatch.setattr(label_module.webbrowser, "open", lambda address: (tabs.append(address), opened.set()))
    tabs = []
    watch = Server.watch

    def watch_with_a_tab(server, stage, done, total):
        watch(server, stage, done, total)
        if (stage, done) == ("looking up features", 0):
            assert opened.wait(30)
            tabs.append(new_tab(tabs[0]))
            expect(tabs[1].locator("#done")).to_have_text("0 of 151")

    monkeypatch.setattr(Server, "watch", watch_with_a_tab)
    with serving(pile.model, Path(pile.images), tmp_path, browser=True):
        at_image(tabs[1], 1)
