"""What Windows does otherwise, with stand-ins for it."""

import io
import subprocess
import sys
import tarfile
import zipfile
from types import SimpleNamespace

import pytest

import fgdg
from fgdg import errors
from fgdg.cli import main
from fgdg.data import unpacking

WINDOWS = SimpleNamespace(platform="win32")


def test_redirected_output_is_utf_8(monkeypatch):
    streams = {name: io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True) for name in ("stdout", "stderr")}
    for name, stream in streams.items():
        monkeypatch.setattr(sys, name, stream)
    monkeypatch.setattr("fgdg.cli.dispatch.__version__", "Δ")
    main(["--version"])
    with pytest.raises(SystemExit):
        main(["狐"])
    assert "Δ" in streams["stdout"].buffer.getvalue().decode()
    assert "狐" in streams["stderr"].buffer.getvalue().decode()


def test_a_proposed_command_is_quoted_for_its_shells(monkeypatch):
    monkeypatch.setattr(errors, "sys", WINDOWS)
    for word in (r"C:\traps\best.ckpt", "C:\\my traps\\", 'a "b"', r"a \"b", ""):
        assert errors.quoted(word) == subprocess.list2cmdline([word])
    assert [errors.quoted(word) for word in ("R&D", "[a,b]", "Bell's")] == ['"R&D"', '"[a,b]"', '"Bell\'s"']


def test_so_are_the_commands_of_a_sweep(monkeypatch, tmp_path):
    monkeypatch.setattr(errors, "sys", WINDOWS)
    sweep = {"flags": {"config": "demo.yaml"}, "methods": ["ERM"]}
    (line,) = fgdg.sweep(sweep, output=tmp_path / "my runs", launch=False).commands
    assert f' "--trainer.default_root_dir={tmp_path / "my runs"}' in line
    assert "'" not in line


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_archive_may_hold_names_that_windows_forbids(tmp_path, monkeypatch, kind):
    names = ["./leaf/a.jpg?w=1.jpg", "leaf/a.jpg_w=1.jpg", "aux/b.jpg"]
    with (zipfile.ZipFile if kind == "zip" else tarfile.open)(tmp_path / "archive", "w") as archive:
        for name in names:
            archive.writestr(name, "") if kind == "zip" else archive.addfile(tarfile.TarInfo(name))
    monkeypatch.setattr(unpacking, "sys", WINDOWS)
    unpacking.unpack(tmp_path / "archive", tmp_path / "out", lambda _: True)
    found = {file.relative_to(tmp_path / "out").as_posix() for file in tmp_path.rglob("*.jpg")}
    assert found == {"leaf/a.jpg%3Fw=1.jpg", "leaf/a.jpg_w=1.jpg", "%61ux/b.jpg"}
