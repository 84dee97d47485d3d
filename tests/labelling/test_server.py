import io
import json
import socket
import threading
from urllib.parse import urlsplit

import pandas as pd
import pytest
from PIL import Image

import fgdg
from fgdg.labelling import screens
from fgdg.labelling.label import serving
from fgdg.site.store import Store


def answer_truly(served, pile, screen, rounds=1):
    for _ in range(rounds):
        cards = served.ask(screen)["cards"]
        served.label(screen, cards, [pile.truth[card["name"]] for card in cards])


def names(cards):
    return [card["name"] for card in cards]


def test_only_the_printed_address_gets_in(capsys, served):
    (line,) = capsys.readouterr().out.splitlines()
    assert served.address in line.split()
    _, host, token, _, _ = urlsplit(served.address)
    assert host.startswith("127.0.0.1:")
    card = served.ask("teach")["cards"][0]
    label = json.dumps({"screen": "teach", "ids": [card["id"]], "labels": ["héron"]})
    for path, body in {"": None, "static/main.js": None, f"pictures/small/{card['id']}": None, "label": label}.items():
        assert served.request(f"/{path}", body).status == 403
        assert served.request(f"{token[:-2]}/{path}", body).status == 403
        for headers in ({"Host": "example.org"}, {"Origin": "http://example.org"}, {"Origin": "null"}):
            assert served.request(path, body, headers).status == 403
    assert served.ask("teach")["cards"][0]["label"] is None
    assert served.request("label", label, {"Origin": f"http://{host}"}).status == 200
    assert "default-src 'self'" in served.request("").headers["Content-Security-Policy"]


def test_only_the_sites_images_and_the_examples_are_served(served, pile):
    sheet = served.ask("teach")
    examples = [own["examples"] for own in sheet["classes"] if own["name"] == "héron"]
    assert len(examples[0]) == 4
    for key in (sheet["cards"][0]["id"], *examples[0]):
        assert Image.open(io.BytesIO(served.request(f"pictures/medium/{key}").body)).format == "JPEG"
    for path in ("pictures/small/000.png", "pictures/small/..%2Fsource.csv", "static/..%2Fserver.py", "downloads/x"):
        assert served.request(path).status in (400, 404)


def test_a_bad_request_gets_a_message_and_saves_nothing(served):
    cards = served.ask("teach")["cards"][:1]
    for name in ("  ", "n/a", "a\x00b", "x" * 201, 3):
        served.label("teach", cards, [name], status=400)
    served.label("elsewhere", cards, ["héron"], status=400)
    served.label("teach", [{"id": "0" * 32}], ["héron"], status=400)
    served.ask("review", 400, filters={"path": "x"}, order="class", start=0)
    assert served.request("label", "[").status == 400
    assert served.ask("teach")["cards"][0]["label"] is None
    assert served.label("teach", cards, [" HÉRON "])["labels"] == ["héron"]
    assert served.label("teach", cards, ["Pine  marten"])["labels"] == ["Pine marten"]
    assert served.label("teach", cards, ["pine_marten"])["labels"] == ["Pine marten"]


def test_a_port_in_use_is_refused_before_the_work(pile, refused):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refused(
            "label", pile.ckpt, pile.images, "--port", taken.getsockname()[1], "--browser", "false"
        )
    assert "65535" in refused("label", pile.ckpt, pile.images, "--port", 70000)


@pytest.mark.slow
def test_the_commands_give_the_pages_rounds_and_figures(served, pile, tmp_path):
    answer_truly(served, pile, "teach", 2)
    answer_truly(served, pile, "check", 3)
    coming = names(served.ask("teach")["cards"])
    standing = served.ask("standing")
    counts = served.request("downloads/counts.csv").body
    table = served.request("downloads/predictions.csv").body
    saved = served.ask("save_model")["file"]

    given = fgdg.assess(pile.model, pile.images, labels=served.folder, ask=12)
    assert [path[-7:] for path in given["to_label"]] == coming
    adapted = fgdg.adapt(pile.model, pile.images, labels=served.folder, output=tmp_path / "adapted.ckpt").file
    for ckpt in (saved, adapted):
        found = fgdg.assess(ckpt, pile.images, labels=served.folder, output=tmp_path / "again")
        assert (found["audited"], found["accuracy"]) == (standing["audited"], standing["accuracy"])
        unlabelled = found["images"] - found["statuses"]["labelled"]
        assert standing["sure"] == found["statuses"]["sure"] / unlabelled
        assert standing["likely"] == found["statuses"]["likely"]
        assert (tmp_path / "again/counts.csv").read_bytes() == counts
    fgdg.predict(adapted, pile.images, labels=served.folder, output=tmp_path / "table.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.BytesIO(table)), pd.read_csv(tmp_path / "table.csv"), atol=1e-4)
    assert served.ask("save_model")["file"] != saved


def test_the_audit_hides_the_guess_and_does_not_teach(served, pile):
    cards = served.ask("check")["cards"]
    assert [name for name in pile.names if json.dumps(name) in json.dumps(cards)] == []
    answer_truly(served, pile, "check")
    assert served.ask("teach")["taught"] == 0
    assert not served.ask("results")["can_save"]
    standing = served.ask("standing")
    assert standing["audited"] == 12
    assert standing["outlook"][1] < standing["accuracy"]["high"] - standing["accuracy"]["low"]


def test_skipped_images_of_the_audit_are_offered_again(served, pile):
    cards = served.ask("check")["cards"]
    served.label("check", cards, [pile.truth[card["name"]] for card in cards[:5]] + [""] + ["unknown"] * 6)
    assert served.ask("standing")["skipped"] == 1
    assert cards[5]["name"] not in names(served.ask("check")["cards"])
    assert names(served.ask("check", skipped=0)["cards"]) == [cards[5]["name"]]


def test_undoing_every_lesson_gives_the_first_model_back(served):
    first = served.ask("teach")["cards"]
    step = served.label("teach", first, ["stoat"] * 12)["step"]
    assert "stoat" in [
        card["label"] for card in served.ask("review", filters={}, order="doubt", start=0, learn=True)["cards"]
    ]
    assert served.ask("results")["can_save"]
    served.ask("undo", step=step)
    assert not served.ask("results")["can_save"]
    assert served.ask("teach")["cards"] == first


def test_corrections_do_not_move_the_later_pages(served, pile):
    first = served.review(camera="site south")
    assert first["total"] == 75
    second = served.review(first["next"], camera="site south")
    assert len({*names(first["cards"]), *names(second["cards"])}) == 75
    status, size = max(served.review()["choices"]["status"], key=lambda choice: choice[1])
    first = served.review(status=status)
    second = served.review(first["next"], status=status)
    served.label("review", first["cards"], ["héron"] * 48)
    after = served.review(first["next"], status=status)
    assert (names(after["cards"]), after["total"]) == (names(second["cards"]), size - 48)
    one_day = served.review(day="2024-01-01", order="time")["cards"]
    assert names(one_day) == sorted(pile.truth)[:9]
    assert [len(card["frames"]) for card in one_day[:3]] == [2, 2, 1]


def test_a_label_is_saved_while_the_figures_are_worked_out_and_does_not_disturb_them(served, monkeypatch):
    cards = served.ask("check")["cards"]
    served.label("check", cards[:1], ["héron"])
    standing = screens.standing

    def interrupted(site):
        saving = threading.Thread(target=served.label, args=["check", cards[1:2], ["stoat"]])
        saving.start()
        saving.join(30)
        assert not saving.is_alive()
        return standing(site)

    with monkeypatch.context() as patch:
        patch.setattr(screens, "standing", interrupted)
        assert served.ask("standing")["audited"] == 1
    assert served.ask("standing")["audited"] == 2


def test_boxes_and_empty_frames_are_shown_without_the_sources_at_hand(pile, tmp_path, client_of):
    files = sorted(pile.images.iterdir())[2:16]
    box = {"category": "1", "conf": 0.9, "bbox": [0.25, 0.25, 0.5, 0.5]}
    entries = [{"file": str(file), "detections": [box] * (file != files[0])} for file in files]
    (tmp_path / "md.json").write_text(json.dumps({"images": entries, "detection_categories": {"1": "animal"}}))
    (pile.root / "source").rename(pile.root / "away")
    try:
        with serving(pile.model, files, tmp_path / "out", detections=tmp_path / "md.json") as address:
            served = client_of(address, tmp_path / "out")
            sheet = served.ask("teach")
            assert not any(own["examples"] for own in sheet["classes"])
            key = sheet["cards"][0]["id"]
            (empty,) = served.review(status="empty")["cards"]
            paths = f"pictures/medium/{key}", f"pictures/whole/{key}", f"pictures/small/{empty['id']}"
            assert [Image.open(io.BytesIO(served.request(path).body)).width for path in paths] == [4, 8, 8]
            served.label("review", [empty], ["héron"])
            assert {"name": "héron", "examples": [empty["id"]]} in served.ask("check")["classes"]
            assert "héron" in served.ask("results")["sections"]
    finally:
        (pile.root / "away").rename(pile.root / "source")
    store = Store(tmp_path / "out")
    assert [label.label for label in store.labels().values()] == ["héron"]
    store.close()
