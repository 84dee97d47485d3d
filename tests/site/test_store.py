import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from fgdg import FgdgError
from fgdg.site.store import ASKED, FILE, PICKED, RANDOM, SKIPPED, Key, Label, Store

FOX = Key("a" * 32, "")
HARE = Key("b" * 32, "0 0 8 8")


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as opened:
        yield opened


def test_a_correction_stays_in_the_audit_and_can_be_undone(store):
    store.record([(FOX, Label("fox", RANDOM)), (HARE, Label("hare", ASKED))])
    correction = store.record([(FOX, Label("stoat", PICKED))])
    store.record([(HARE, Label(SKIPPED, ASKED))])
    assert store.labels() == {FOX: ("stoat", RANDOM), HARE: ("hare", ASKED)}
    assert store.undo(correction) == [FOX]
    store.record([(HARE, Label(None, PICKED))])
    assert store.labels() == {FOX: ("fox", RANDOM)}


def test_two_writers_lose_nothing_and_see_each_other(store, tmp_path):
    def write(name):
        with closing(Store(tmp_path)) as own:
            return [own.record([(Key(f"{name}{number}", ""), Label(name, PICKED))]) for number in range(10)]

    before = store.version
    with ThreadPoolExecutor(2) as pool:
        steps = [step for own in pool.map(write, ["fox", "hare"]) for step in own]
    assert sorted(steps) == list(range(1, 21))
    assert len(store.labels()) == 20
    assert store.version != before


def test_a_kill_keeps_what_was_saved_and_nothing_half_done(tmp_path):
    program = """
import os, pathlib, sys
from fgdg.site.store import Key, Label, Store
store = Store(pathlib.Path(sys.argv[1]))
store.record([(Key("saved", ""), Label("fox", "by hand"))])
with store.writing():
    store.record((Key(f"{number:0200}", ""), Label("hare", "by hand")) for number in range(20_000))
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", program, tmp_path], check=False).returncode == 9
    with closing(Store.copy_of(tmp_path)) as store:
        assert store.labels() == {Key("saved", ""): ("fox", PICKED)}


def test_a_copy_leaves_the_folder_alone(store, tmp_path):
    store.record([(FOX, Label("fox", RANDOM))])
    with closing(Store.copy_of(tmp_path)) as copy:
        copy.record([(HARE, Label("hare", PICKED))])
        assert list(copy.labels()) == [FOX, HARE]
    assert list(store.labels()) == [FOX]


@pytest.mark.parametrize("opening", [Store, Store.copy_of])
def test_a_later_format_and_a_damaged_file_are_refused_and_kept(tmp_path, opening):
    with closing(sqlite3.connect(tmp_path / FILE)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(FgdgError, match="site format 99"):
        opening(tmp_path)
    (tmp_path / FILE).write_text("not a database " * 100)
    with pytest.raises(FgdgError, match="put a copy back"):
        opening(tmp_path)
    assert (tmp_path / FILE).read_text() == "not a database " * 100
