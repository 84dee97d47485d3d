import hashlib
import io
import json
import socket
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import gdown
import numpy as np
import pytest
from scipy.io import savemat

from fgdg.cli import main
from fgdg.data import Birds31
from fgdg.data.benchmarks import downloadable
from fgdg.data.download import download

PICTURE = b"stands for an image"
CUB = {f"CUB_200_2011/images/074.Florida_Jay/{n}.jpg": PICTURE * 50 for n in range(3)} | {"attributes.txt": b"notes"}


def tar(files, mode="w:gz", link=None):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
        if link:
            entry = tarfile.TarInfo("CUB_200_2011/link")
            entry.type, entry.linkname = tarfile.SYMTYPE, link
            archive.addfile(entry)
    return stream.getvalue()


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def everything(folder):
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        content, length = self.server.files.get(self.path, (None, None))
        if content is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(length or len(content)))
        self.end_headers()
        return self.wfile.write(content)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """A local server that stands in for every link. Nothing else can be reached."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.requests, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    look_up = socket.getaddrinfo

    def only_the_server(host, port, *args, **kwargs):
        assert (host, port) == server.server_address
        return look_up(host, port, *args, **kwargs)

    def offer(benchmark, name, content, length=None, **changes):
        server.files[f"/{name}"] = content, length
        archives = downloadable()[benchmark].archives
        monkeypatch.setitem(archives, name, replace(archives[name], **{"md5": None, **changes}))

    monkeypatch.setattr(socket, "getaddrinfo", only_the_server)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for archives in (data.archives for data in downloadable().values()):
        for name, archive in archives.items():
            monkeypatch.setitem(archives, name, replace(archive, url=archive.url and f"{server.url}/{name}"))
    server.offer = offer
    yield server
    server.shutdown()
    server.server_close()


def test_a_benchmark_is_fetched_checked_and_unpacked_once(server, tmp_path, capsys):
    content = tar(CUB)
    server.offer("cub", "cub", content, md5=hashlib.md5(content).hexdigest())
    server.offer("cub", "paintings", zipped({"any/074.Florida_Jay/a.jpg": PICTURE, "__MACOSX/any/._a.jpg": b""}))
    main(["download", "cub", "--root", str(tmp_path)])
    said = capsys.readouterr().err
    assert said.count("terms: ") == 2 and "cub has 3 images, and the published benchmark 11,788" in said
    assert {name: content for name, content in everything(tmp_path).items() if content} == {
        **{name if "/" in name else f"CUB_200_2011/{name}": content for name, content in CUB.items()},
        "cub200_drawing/074.Florida_Jay/a.jpg": PICTURE,
    }
    assert sorted(path.name for path in tmp_path.iterdir()) == ["CUB_200_2011", "cub200_drawing"]
    main(["download", "cub", "--root", str(tmp_path)])
    assert server.requests == ["/cub", "/paintings"]


FAULTS = {
    "cut short": ({"content": tar(CUB)[:100], "length": len(tar(CUB))}, "was cut short"),
    "short on the server": ({"content": tar(CUB)[:-6]}, "is cut short"),
    "cut between entries": ({"content": tar(CUB, "w")[: 2 * 1536]}, "is cut short"),
    "short zip": ({"content": zipped(CUB)[:-40]}, "is cut short"),
    "flipped byte": ({"content": zipped(CUB).replace(b"image", b"imagf").replace(b"imagfs/", b"images/")}, "damaged"),
    "wrong checksum": ({"content": tar(CUB), "md5": "0" * 32}, "wrong checksum"),
    "web page": ({"content": b"\n<!DOCTYPE html><p>Quota exceeded", "md5": "0" * 32}, "is a web page"),
    "dead link": ({"content": None}, "HTTP 404"),
    "tar leads out": ({"content": tar(CUB | {"../../../escaped.txt": b"x"})}, "points outside the root"),
    "zip leads out": ({"content": zipped(CUB | {"..\\..\\escaped.txt": b"x"})}, "points outside the root"),
    "link": ({"content": tar(CUB, link="../../..")}, "has a link"),
    "other data": ({"content": zipped({"cats/1.jpg": PICTURE})}, "does not hold class folders"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("root", ["used", "new/root"])
def test_a_bad_download_fails_clearly_and_leaves_the_root_as_it_was(server, refused, tmp_path, fault, root):
    (tmp_path / "used").mkdir()
    (tmp_path / "used/mine.txt").write_text("keep")
    before = everything(tmp_path)
    server.offer("cub", "cub", **FAULTS[fault][0])
    message = refused("download", "cub", "--root", root, "--only", "cub")
    assert FAULTS[fault][1] in message and "--archive.cub FILE" in message
    assert everything(tmp_path) == before


def test_an_absolute_entry_is_refused(server, refused, tmp_path):
    server.offer("cub", "cub", tar(CUB | {str(tmp_path / "escaped.txt"): b"x"}))
    assert "points outside the root" in refused("download", "cub", "--only", "cub")
    assert everything(tmp_path) == {}


def test_an_interrupted_download_leaves_nothing(server, tmp_path, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    server.offer("cub", "cub", tar(CUB))
    monkeypatch.setattr("tarfile.copyfileobj", interrupt)
    with pytest.raises(SystemExit, match="130"):
        main(["download", "cub", "--root", str(tmp_path)])
    assert everything(tmp_path) == {}


def test_what_a_killed_download_left_is_not_taken_for_done(server, tmp_path, place_images, capsys):
    place_images(tmp_path / ".fgdg-download-x/content", list(CUB)[:1])
    server.offer("cub", "cub", tar(CUB))
    main(["download", "cub", "--root", str(tmp_path), "--only", "cub"])
    said = capsys.readouterr().err
    assert "you can delete" in said and "is now in" in said and ": 3 images" in said


def test_a_folder_in_the_way_is_left_alone(server, refused, tmp_path, place_images):
    before = everything(place_images(tmp_path, ["CUB_200_2011/mine.png"]))
    assert "move it away" in refused("download", "cub", "--root", ".", "--only", "cub")
    assert (everything(tmp_path), server.requests) == (before, [])


def test_steps_by_hand_and_then_the_archives_from_there(server, refused, tmp_path):
    server.offer("birds31", "cub", tar(CUB))
    message = refused("download", "birds31", "--root", "birds")
    assert "186 GB" in message and "fill in the form" in message and "--archive.nabirds FILE" in message
    assert Birds31(root="birds").index.domains == ["cub"]

    species = ["Aves/Spizella breweri", "Aves/Passer domesticus", "Plantae/Acer rubrum"]
    (tmp_path / "birds/train_val_images.tar.gz").write_bytes(
        tar({f"train_val_images/{s}/1.jpg": PICTURE for s in species})
    )
    (tmp_path / "my copy.tgz").write_bytes(tar({"nabirds/images/0896/1.jpg": PICTURE}))
    flags = ["download", "birds31", "--root", "birds", "--archive.nabirds", "my copy.tgz"]
    assert refused(*flags).count("wrong checksum") == 2
    main([*flags, "--checksums", "false"])
    assert Birds31(root="birds").index.domains == ["cub", "inat", "nabirds"]
    assert [path.parent.name for path in tmp_path.glob("birds/train_val_images/*/*/*")] == ["Spizella breweri"]
    assert (tmp_path / "my copy.tgz").exists()


@pytest.mark.parametrize(
    ("benchmark", "name", "folders"),
    [
        ("rs", "million_aid", ["train/water_area/beach", "train/agriculture_land/grassland/meadow"]),
        ("rs", "resisc45", ["NWPU-RESISC45/beach", "NWPU-RESISC45/lake"]),
        ("pacs", "pacs", [f"pacs/images/{name}/dog" for name in ("art_painting", "cartoon", "photo", "sketch")]),
        ("office_home", "office_home", [f"top/{name}/TV" for name in ("Art", "Clipart", "Product", "Real World")]),
        ("digits_dg", "digits_dg", [f"digits_dg/{name}/train/0" for name in ("mnist", "mnist_m", "svhn", "syn")]),
    ],
)
def test_each_archive_lands_where_its_data_module_looks(server, tmp_path, monkeypatch, benchmark, name, folders):
    monkeypatch.chdir(tmp_path)
    server.offer(benchmark, name, zipped({f"{folder}/1.jpg": PICTURE for folder in folders}))
    main(["download", benchmark, "--only", name, f"--archive.{name}", f"{server.url}/{name}"])
    assert len(downloadable()[benchmark]().index.table) == len(folders)


def test_a_drive_link_goes_through_gdown(server, refused, tmp_path, monkeypatch):
    def over_quota(*args, **kwargs):
        raise gdown.exceptions.FileURLRetrievalError("Too many users")

    monkeypatch.setattr("fgdg.data.download.DRIVE", server.url)
    server.offer("cub", "cub", tar(CUB))
    with monkeypatch.context() as patch:
        patch.setattr(gdown, "download", over_quota)
        assert "quota" in refused("download", "cub", "--only", "cub")
    assert everything(tmp_path) == {}
    main(["download", "cub", "--only", "cub"])
    assert len(list(tmp_path.rglob("*.jpg"))) == 3


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["imagenet"], "choose from: birds31, "),
        (["cub", "--only", "inat"], "choose from: cub, paintings"),
        (["cub", "--only", "cub", "--archive.cub", "nowhere.tgz"], "nowhere.tgz is not a file"),
    ],
)
def test_bad_arguments(refused, args, message):
    assert message in refused("download", *args)


def test_an_archive_with_a_table_beside_one_folder_keeps_its_layout(server, tmp_path):
    table = b"patient,node,x_coord,y_coord,tumor,slide,center,split\n004,1,0,0,1,0,0,0\n"
    patch = "patches/patient_004_node_1/patch_patient_004_node_1_x_0_y_0.png"
    server.offer("camelyon17", "camelyon17", zipped({"metadata.csv": table, patch: PICTURE}))
    download("camelyon17", root=str(tmp_path))
    assert (tmp_path / "camelyon17_v1.0" / patch).read_bytes() == PICTURE


def test_a_domains_lists_come_with_it_and_a_dead_one_does_not_cost_the_images(server, tmp_path):
    for name in ("real", "sketch"):
        lists = tuple(f"{server.url}/{name}_{split}.txt" for split in ("train", "test"))
        server.offer("domain_net", name, zipped({f"{name}/axe/{n}.jpg": PICTURE for n in range(3)}), lists=lists)
    for number, file in enumerate(("real_train", "real_test", "sketch_train")):
        server.files[f"/{file}.txt"] = f"real/axe/{number}.jpg 11\n".encode(), None
    for name in ("real", "sketch"):
        download("domain_net", root=str(tmp_path), only=name)
    assert downloadable()["domain_net"](root=tmp_path).index.table["split"].tolist() == ["train", "test", "", "", ""]


def test_archives_that_name_no_class_without_each_other_are_unpacked_in_turn(server, tmp_path):
    table = io.BytesIO()
    savemat(table, {"sv_make_model_name": np.array([["Acura", "RL", 5]], dtype=object)})
    surveillance = {"sv_data/image/1/a.jpg": PICTURE, "sv_data/sv_make_model_name.mat": table.getvalue()}
    server.offer("compcars", "surveillance", zipped(surveillance))
    server.offer("compcars", "web", zipped({"data/image/7/5/2010/a.jpg": PICTURE}))
    notes = {
        "categories": [{"id": 1, "name": "cat"}],
        "images": [{"id": "a", "file_name": "a.jpg", "location": 38}],
        "annotations": [{"image_id": "a", "category_id": 1}],
    }
    annotations = {"eccv_18_annotation_files/train_annotations.json": json.dumps(notes).encode()}
    server.offer("terra_incognita", "annotations", tar(annotations))
    server.offer("terra_incognita", "terra_incognita", tar({"eccv_18_all_images_sm/a.jpg": PICTURE}))
    for name, domains in {"compcars": ["surveillance", "web"], "terra_incognita": ["location_38"]}.items():
        links = {part: f"{server.url}/{part}" for part in downloadable()[name].archives}
        download(name, root=str(tmp_path / name), archive=links)
        assert downloadable()[name](root=tmp_path / name).index.domains == domains
