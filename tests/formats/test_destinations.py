"""Writing a file never costs the user what was there."""

import os
import signal
from pathlib import Path

import pandas as pd
import pytest
import torch

from fgdg import FgdgError
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.destinations import output_file, remove_output, write_output
from fgdg.formats.files import replacing, write_text
from fgdg.formats.names import from_printable
from fgdg.formats.tables import write_csv

FILE = Path("out.csv")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files():
    return {file.name: file.read_text() for file in Path().iterdir()}


def test_only_an_untouched_output_is_replaced(caplog):
    FILE.write_text("the user's")
    write_output(FILE, "first")
    write_output(FILE, "second")
    FILE.write_text("edited")
    remove_output(FILE)
    write_output(FILE, "third")
    assert files() == {"out.kept1.csv": "the user's", "out.kept2.csv": "edited", "out.csv": "third"}
    assert caplog.text.count("kept as") == 2
    remove_output(FILE)
    assert not FILE.exists()


def test_another_checkpoint_is_kept_and_the_same_one_is_not():
    for value in (1, 1, 2):
        Checkpoint({"state_dict": {"weight": torch.tensor(value)}}).write(Path("adapted.ckpt"))
    found = {file.name: torch.load(file)["state_dict"]["weight"] for file in Path().iterdir()}
    assert found == {"adapted.kept1.ckpt": 1, "adapted.ckpt": 2}


def test_an_input_is_refused_under_any_of_its_names():
    FILE.write_text("labels")
    os.link(FILE, "other.csv")
    for given in (FILE.absolute(), ["~fox", "./out.csv"], "other.csv"):
        with pytest.raises(FgdgError, match="this command uses it"):
            output_file(FILE, ".csv", inputs=[None, pd.DataFrame(), given])


def test_two_writers_each_write_a_whole_file():
    with replacing(FILE) as first:
        first.write_text("first")
        write_text(FILE, "second")
    assert files() == {"out.csv": "first"}


def test_what_a_killed_writer_left_goes_later():
    abandoned = Path(".out.csv.abcdef.partial")
    abandoned.touch()
    os.utime(abandoned, (0, 0))
    write_text(FILE, "new")
    assert files() == {"out.csv": "new"}


def test_a_full_disk_is_named_for_a_checkpoint_too():
    resource = pytest.importorskip("resource")
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
    try:
        with pytest.raises(FgdgError, match=r"could not write a.ckpt.*\n.*make room"):
            Checkpoint({"state_dict": {"weight": torch.zeros(1_000_000)}}).write(Path("a.ckpt"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not files()


@pytest.mark.parametrize("held_for", [2, 99])
def test_a_file_that_windows_holds_is_waited_for_and_then_named(monkeypatch, held_for):
    held = PermissionError(13, "The file is being used by another process")
    held.winerror = 32
    failures = [held] * held_for
    replace = Path.replace

    def replace_unless_held(file, target):
        if failures:
            raise failures.pop()
        replace(file, target)

    FILE.write_text("open in Excel")
    monkeypatch.setattr(Path, "replace", replace_unless_held)
    monkeypatch.setattr("time.sleep", lambda _: None)
    if held_for == 2:
        write_output(FILE, "new")
        assert files() == {"out.csv": "new", "out.kept1.csv": "open in Excel"}
    else:
        with pytest.raises(FgdgError, match="close the program that has it open"):
            write_output(FILE, "new")
        assert files() == {"out.csv": "open in Excel"}


def test_a_locked_file_is_refused_before_the_work(monkeypatch):
    def locked(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "open", locked)
    with pytest.raises(FgdgError, match="close it if it is open"):
        output_file(FILE, ".csv")


def test_a_path_that_is_not_utf_8_comes_back_from_a_table():
    path = "site/caf\udce9.png"
    write_csv(pd.DataFrame({"path": [path]}, dtype=object), FILE)
    assert from_printable(pd.read_csv(FILE)["path"][0]) == path
