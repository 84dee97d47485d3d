import hashlib
import os
import subprocess
import sys

import pytest
import torch

from fgdg.cli import main
from fgdg.formats.feature_cache import FeatureCache
from fgdg.images.views import Views
from fgdg.model.stored_features import StoredFeatures

WRITER = """
import sys
from fgdg.formats.feature_cache import FeatureCache
for batch in range(int(sys.argv[2])):
    keys = [f"{sys.argv[1]} {batch} {row}".encode() for row in range(50)]
    FeatureCache().put({key: key * 300 for key in keys})
    print(batch, flush=True)
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_digest_follows_the_bytes(tmp_path):
    file = tmp_path / "a.jpg"
    file.write_bytes(b"first")
    before = file.stat()
    assert FeatureCache().digests([file, tmp_path / "none", tmp_path]) == [
        hashlib.sha256(b"first").digest(),
        None,
        None,
    ]
    file.write_bytes(b"other")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert FeatureCache().digests([file]) == [hashlib.sha256(b"other").digest()]


def test_two_writers_and_a_kill_leave_whole_batches():
    def writer(name, batches):
        return subprocess.Popen([sys.executable, "-c", WRITER, name, str(batches)], stdout=subprocess.PIPE)

    with writer("killed", 10**4) as killed, writer("other", 10) as other:
        for _ in range(5):
            killed.stdout.readline()
        killed.kill()
        other.communicate()
    keys = [f"{name} {batch} {row}".encode() for name in ("killed", "other") for batch in range(5) for row in range(50)]
    assert other.returncode == 0
    assert FeatureCache().get(keys) == {key: key * 300 for key in keys}
    assert FeatureCache().count() % 50 == 0


def test_a_damaged_cache_starts_again():
    cache = FeatureCache()
    cache.put({b"key": b"old"})
    cache.file.write_bytes(b"not a database" * 100)
    assert cache.get([b"key"]) == {}
    cache.put({b"key": b"new"})
    assert cache.get([b"key"]) == {b"key": b"new"}


def test_a_cache_that_cannot_be_written_is_no_error(home):
    home.write_text("a file where the folder should be")
    cache = FeatureCache()
    cache.put({b"key": b"value"})
    assert (cache.get([b"key"]), cache.count(), cache.size()) == ({}, 0, 0)


def test_the_command_shows_and_clears(home, capsys):
    FeatureCache().put({b"a": bytes(10**6), b"b": bytes(10**6)})
    main(["cache"])
    assert capsys.readouterr().out == f"2 features, 2.0 MB in {home / 'fgdg' / 'features'}\n"
    main(["cache", "--clear"])
    assert not [file for file in home.rglob("*") if file.is_file()]


def test_damage_inside_a_value_or_a_digest_is_noticed(tmp_path, caplog):
    file = tmp_path / "a.jpg"
    file.write_bytes(b"first")
    cache = FeatureCache()
    (digest,) = cache.digests([file])
    cache.put({b"rotten": b"0123456789", b"whole": b"value"})
    content = cache.file.read_bytes()
    cache.file.write_bytes(content.replace(b"345678", bytes(6)).replace(digest, bytes(32)))
    assert cache.get([b"rotten", b"whole"]) == {b"whole": b"value"}
    assert cache.digests([file]) == [digest]
    assert caplog.text.count("1 damaged entries") == 2


@pytest.mark.parametrize("put_back", [False, True])
def test_a_file_that_is_replaced_during_a_pass_is_not_stored(tmp_path, put_back):
    files = [tmp_path / "replaced.jpg", tmp_path / "untouched.jpg"]
    for file in files:
        file.write_bytes(file.name.encode())

    def looked_up():
        stored = StoredFeatures(files, Views(32), None, lambda: b"model", store=True)
        return stored, stored.read_into(torch.zeros(2, 4))

    def replace_by(content):
        (tmp_path / "next").write_bytes(content)
        (tmp_path / "next").replace(files[0])

    stored, missing = looked_up()
    replace_by(b"another photograph")
    if put_back:
        replace_by(b"replaced.jpg")
        os.utime(files[0], (0, 0))  # A clock may not have ticked yet.
    stored.write(missing, torch.ones(2, 4))
    replace_by(b"replaced.jpg")
    assert looked_up()[1] == [0]
