import codecs
import csv
import io
import os
import tracemalloc
import unicodedata

import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fgdg import FgdgError
from fgdg.data import Manifest
from fgdg.data.manifest import index_table
from fgdg.formats import spreadsheets
from fgdg.formats.spreadsheets import read_lines, read_table

HEADER = ["path", "label", "domain", "group"]
ROWS = [
    ["day/a 1.jpg", "08", "day", "1"],
    ["day/b.jpg", "NA", "day", "2"],
    ["day/c.jpg", "null", "day", "2"],
    ["night/d.jpg", "8", "night", "3"],
    ["night/é.jpg", 'wren; "winter", élevé', "night", "4"],
]


def text(rows=(HEADER, *ROWS), **dialect):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return stream.getvalue()


def read(file, content=None):
    if content is not None:
        file.write_bytes(content.encode() if isinstance(content, str) else content)
    return Manifest(manifest=file).index.table[HEADER].to_numpy().tolist()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


RESAVED = {
    "clean": text(),
    "semicolons": text(delimiter=";"),
    "tabs": text(delimiter="\t"),
    "bars": text(delimiter="|"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "byte-order mark": codecs.BOM_UTF8 + text().encode(),
    "unicode text": text(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "big-endian": codecs.BOM_UTF16_BE + text().encode("utf-16-be"),
    "UTF-16 without a mark": text().encode("utf-16-le"),
    "UTF-32": text().encode("utf-32"),
    "a code page in unused cells": text([[*HEADER, "?"], *([*row, "?"] for row in ROWS)])
    .encode()
    .replace(b"?", b"\xe9"),
    "NAS litter": text(
        [HEADER, *ROWS, ["day/@eaDir/b.jpg/x.jpg", "NA", "day", "2"], ["#recycle/b.jpg", "8", "day", "2"]]
    ),
    "windows lines": text(lineterminator="\r\n"),
    "old mac lines": text(lineterminator="\r"),
    "trailing spaces": text(quoting=csv.QUOTE_ALL).replace("\n", "  \n"),
    "no last newline": text().rstrip(),
    "separator line": "sep=;\n" + text(delimiter=";"),
    "title": 'Survey, "spring\n\n' + text(delimiter=";"),
    "empty rows": text([HEADER, [], *ROWS[:2], [""] * 4, ["  "], *ROWS[2:], []]),
    "header case": text([[" Path", "LABEL ", "Domain", "GROUP"], *ROWS]),
    "other order": text([row[::-1] for row in [HEADER, *ROWS[::-1]]]),
    "extra columns": text([["", *HEADER, "notes"], *([n, *row, "two\nlines"] for n, row in enumerate(ROWS))]),
    "trailing separator": text([HEADER, *([*row, ""] for row in ROWS)]),
    "padded cells": text([[f" {cell} " for cell in row] for row in [HEADER, *ROWS]]),
    "unseen marks": text([HEADER, *([f"\u202a{path}", f"{label}\u200b", *rest] for path, label, *rest in ROWS)]),
    "backslashes": text().replace("/", "\\"),
    "dotted paths": text([HEADER, *([f"./{path}", *rest] for path, *rest in ROWS)]),
    "litter": text([HEADER, *ROWS, ["day/._b.jpg", "NA", "day", "2"], [".DS_Store", "", "", ""]]),
    "joined files": text([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "decomposed accents": unicodedata.normalize("NFD", text()),
}


@pytest.mark.parametrize("name", RESAVED)
def test_a_resaved_manifest_gives_the_clean_index(tmp_path, place_images, name):
    place_images(tmp_path, [ROWS[-1][0]])
    found = read(tmp_path / "m.csv", RESAVED[name])
    assert found == ROWS or name == "decomposed accents"
    assert [row[1:] for row in found] == [row[1:] for row in ROWS]
    assert (tmp_path / found[-1][0]).is_file()


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    rows = [[path, int(label) if label.isdigit() else label, domain, float(n)] for path, label, domain, n in ROWS]
    book = workbook(notes=[["read me"]], images=[["Survey"], [], HEADER, *rows[:2], [], *rows[2:]])
    book["images"]["B4"].number_format = "00"
    book.save(tmp_path / "m.XLSX")
    assert read(tmp_path / "m.XLSX") == ROWS


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"old": [HEADER, *ROWS], "new": [HEADER, *ROWS]}, "several sheets .* old, new"),
        ({"one": [HEADER, ROWS[0], ["a.jpg", "#N/A", "day"]]}, "row 3 .* #N/A as its label"),
        ({"one": [HEADER, ["a.jpg", "x", "day", "=LEFT(A2,1)"]]}, "column group .* has formulas"),
        ({"one": [["file", "class"], ["a.jpg", "x"]]}, "(?s)no header.*'file', 'class'"),
    ],
)
def test_an_ambiguous_workbook_is_refused(tmp_path, sheets, message):
    workbook(**sheets).save(tmp_path / "m.xlsx")
    with pytest.raises(FgdgError, match=message):
        read(tmp_path / "m.xlsx")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.csv", None, "no manifest at"),
        ("m.csv", "", "it is empty"),
        ("m.csv", "path,label\n", "lists no images"),
        ("m.csv", "file;class\na.jpg;x\n", "(?s)no header with the columns path and label.*'file', 'class'"),
        ("m.csv", "path,label,Label\na.jpg,x,y\n", "more than one column called label"),
        ("m.csv", "Title\npath,label\n\na.jpg,x\n,y\n", "row 5 .* has no path"),
        ("m.csv", "path,label\na.jpg,x\nb.jpg,#N/A\n", "row 3 .* #N/A as its label"),
        ("m.csv", "path,label,domain\na.jpg,x\n", "row 2 .* has no domain"),
        ("m.csv", "path,label\na.jpg,wren, winter\n", "row 2 .* more cells than the header's 2"),
        ("m.csv", "path,label,notes\na.jpg,gull, ivory,\nb.jpg,wren,\n", "row 2 .* more cells"),
        ("m.csv", 'path,label,notes\na.jpg,x,"\nb.jpg,y,"\n', "row 2 .* stray quote"),
        ("m.csv", 'path,label,notes\na.jpg,x,"open\nb.jpg,y,\n', "row 2 .* stray quote"),
        ("m.csv", 'path,label,notes\na.jpg,x,"open\nb.jpg,y\n', "row 2 .* stray quote"),
        ("m.csv", 'path,label\na.jpg,"x\ny"\n', "row 2 .* line break"),
        ("m.csv", "path,label\nd/a.jpg,x\n.\\d\\a.jpg,y\n", "d/a.jpg more than once, in rows 2, 3"),
        ("m.csv", "path,label,split\na.jpg,x,TRAIN\nb.jpg,x,holdout\n", "row 3 .* split holdout"),
        ("m.csv", text().encode("cp1252"), "(?s)row 6 .* not UTF-8.*CSV UTF-8"),
        ("photos.zip", b"PK\3\4\x14\0\xe9", "not a table of text"),
        ("m.csv", "path,label\na.jpg,x\nhttps://example.org/b.jpg,y\n", "(?s)row 3 .* URL.*download"),
        ("m.csv", "path,label\ns3://bucket/b.jpg,y\n", "(?s)row 2 .* URL"),
        ("m.csv", "path,label\n17,x\n18,y\n", r"no image's suffix.*17\.jpg"),
        ("m.xlsx", text(), "not an XLSX workbook"),
        ("m.xls", "", "not supported"),
    ],
)
def test_a_faulty_manifest_is_refused_with_the_place(tmp_path, name, content, message):
    with pytest.raises(FgdgError, match=message):
        read(tmp_path / name, content)


@pytest.mark.parametrize("note", ['"Long Meadow" reserve', '"Long Meadow', '"', '5" tall'])
def test_tabs_need_no_quoting_so_a_quote_in_a_note_is_text(tmp_path, note):
    content = f'path\tnotes\tlabel\na.jpg\t{note}\t"Jumbo" perch\nb.jpg\t{note}\t"a ""b"""\n'
    assert [row[:2] for row in read(tmp_path / "m.tsv", content)] == [["a.jpg", '"Jumbo" perch'], ["b.jpg", 'a "b"']]


@pytest.mark.slow
def test_a_formatted_cell_far_below_the_table_takes_no_room(tmp_path):
    book = workbook(images=[HEADER, ["a.jpg", "x", "day"]])
    book["images"]["Z100000"].font = openpyxl.styles.Font(bold=True)
    book.save(tmp_path / "m.xlsx")
    tracemalloc.start()
    try:
        assert read(tmp_path / "m.xlsx") == [["a.jpg", "x", "day", ""]]
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_a_table_or_a_list_past_its_limit_is_refused(tmp_path, monkeypatch):
    with (tmp_path / "list.txt").open("wb") as stream:
        stream.truncate(2**26 + 1)
    with pytest.raises(FgdgError, match="limit is 64 MB"):
        read_lines(tmp_path / "list.txt")
    workbook(images=[HEADER, *[["a" * 1000]] * 300]).save(tmp_path / "m.xlsx")
    monkeypatch.setattr(spreadsheets, "MOST_FOR_A_TABLE", (tmp_path / "m.xlsx").stat().st_size)
    for name in ("list.txt", "m.xlsx"):
        with pytest.raises(FgdgError, match="the limit is"):
            read(tmp_path / name)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("name", ["m.csv", "m.xlsx"])
def test_a_pipe_is_no_table(tmp_path, name):
    os.mkfifo(tmp_path / name)
    with pytest.raises(FgdgError, match="a pipe"):
        read_table(tmp_path / name, ["path"], [])


def test_a_word_for_a_gap_is_a_name_and_is_warned_of(tmp_path, warned):
    assert [row[1] for row in read(tmp_path / "m.csv", "path,label\na.jpg,x\nb.jpg,nan\n")] == ["x", "nan"]
    assert "row 3" in warned() and "the label nan, which is taken for a name" in warned()


def test_labels_that_a_workbook_shows_with_decimals_keep_them(tmp_path):
    book = workbook(images=[HEADER, ["a.jpg", 1.1, "day"], ["b.jpg", 1.1, "day"], ["c.jpg", 2, "day"]])
    book["images"]["B3"].number_format, book["images"]["B4"].number_format = "0.00", "0.0"
    book.save(tmp_path / "m.xlsx")
    assert [row[1] for row in read(tmp_path / "m.xlsx")] == ["1.1", "1.10", "2.0"]


def test_a_path_in_two_spellings_of_its_accent_is_listed_twice(tmp_path, place_images):
    place_images(tmp_path, ["\u00e9.jpg"])
    with pytest.raises(FgdgError, match="more than once"):
        read(tmp_path / "m.csv", "path,label\n\u00e9.jpg,x\ne\u0301.jpg,y\n")


def test_ids_moved_folders_and_file_addresses_lead_to_their_images(tmp_path, place_images):
    place_images(tmp_path, ["images/17.JPG", "images/a.b c.png"])
    forms = [
        ("images/17", "images/a.b c"),
        ("images/017.0", "images/A.B C.PNG"),
        ("images/17.jpg", '"""images/a.b c.png"""'),
        ("/gone/survey/images/17.JPG", "/gone/survey/images/a.b c.png"),
        ("D:\\survey\\images\\17.JPG", "D:\\survey\\images\\a.b c.png"),
        ("file:///D:/images/17.JPG", "file:///D:/images/a.b%20c.png"),
    ]
    for first, second in forms:
        rows = read(tmp_path / "m.csv", f"path,label\n{first},x\n{second},y\n")
        assert [row[0] for row in rows] == ["images/17.JPG", "images/a.b c.png"]
    place_images(tmp_path, ["images/17.png"])
    with pytest.raises(FgdgError, match=r"could be 17\.JPG, 17\.png"):
        read(tmp_path / "m.csv", "path,label\nimages/17,x\n")


def test_an_id_is_its_own_image_before_one_with_more_zeros(tmp_path, place_images):
    place_images(tmp_path, ["17.jpg", "017.jpg"])
    assert [row[:2] for row in read(tmp_path / "m.csv", "path,label\n17,x\n017,y\n")] == [
        ["017.jpg", "y"],
        ["17.jpg", "x"],
    ]


def test_whole_numbers_with_and_without_decimals_are_one_name(tmp_path, warned):
    rows = [["1", "7", "1.1"], ["1.0", "7.0", "1.10"], ["2.0", "7.00", "3.0"], ["01", "7,0", "3.0"]]
    found = read(tmp_path / "m.csv", text([HEADER, *([f"{n}.jpg", *row] for n, row in enumerate(rows))]))
    assert [row[1:] for row in found] == [["1", "7", "1.1"], ["1", "7", "1.10"], ["2", "7", "3.0"], ["01", "7", "3.0"]]
    assert "1.0 is 1" in warned() and "kept apart: 01 and 1" in warned()


def test_splits_go_by_other_names_and_by_the_users(tmp_path):
    cells = ["Training Set", "dev", "cross-val", "test_2", "holdout", "extra"]
    (tmp_path / "m.csv").write_text(
        text([["path", "label", "split"], *([f"{n}.jpg", "x", c] for n, c in enumerate(cells))])
    )
    table = Manifest(manifest=tmp_path / "m.csv", split_names={"holdout": "test", "extra": "skip"}).index.table
    assert table["split"].tolist() == ["train", "val", "val", "test", "test"]


def test_a_data_frame_is_read_as_its_file_would_be(tmp_path):
    frame = pd.DataFrame({"Path": [tmp_path / f"{n}.jpg" for n in range(3)], "label": [1, None, 2.5], "domain": 2019})
    table = index_table(frame.set_axis([5, 5, 9]), tmp_path).table
    assert table[["label", "domain"]].to_numpy().tolist() == [["1", "2019"], ["", "2019"], ["2.5", "2019"]]


CELLS = st.text("aé0 ,;|\t\"'#=-_N", min_size=1, max_size=6).map(str.strip).filter(bool)


@pytest.mark.slow
@settings(derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.tuples(CELLS, CELLS, CELLS).filter(lambda row: "0,0" not in "".join(row)), min_size=1, max_size=5),
    st.permutations(range(4)),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_cells_come_back_as_written(tmp_path, cells, order, separator, ending, quoting, encoding):
    rows = [[f"{number}.jpg", *row] for number, row in enumerate(cells)]
    shuffled = [[row[place] for place in order] for row in [HEADER, *rows]]
    content = text(shuffled, delimiter=separator, lineterminator=ending, quoting=quoting).encode(encoding)
    assert sorted(read(tmp_path / "m.csv", content)) == rows


def test_paths_start_from_the_file_or_from_the_root(tmp_path, place_images):
    paths = [f"{label}/{number}.png" for label in "xy" for number in range(3)]
    place_images(tmp_path / "images", paths)
    (tmp_path / "m.csv").write_text(text([["path", "label"], *([path, path[0]] for path in paths)]))
    with pytest.raises(FgdgError, match=r"(?s)none of the other 5 .*root"):
        Manifest(manifest=tmp_path / "m.csv").train_dataloader()
    data = Manifest(manifest=tmp_path / "m.csv", root=tmp_path / "images")
    assert (data.rows["path"].tolist(), data.roles) == (paths, (["default"], []))


@pytest.mark.slow
def test_a_manifest_with_groups_trains(tmp_path, moths, quick, fgdg_run):
    files = [path.relative_to(moths) for path in moths.rglob("*.png")]
    rows = [[file, file.parts[2], file.parts[0], f"{file.parts[0]} {file.stem}", file.parts[1]] for file in files]
    (tmp_path / "m.csv").write_text(text([[*HEADER, "coarse"], *rows], delimiter=";"))
    flags = ["--data.manifest", tmp_path / "m.csv", "--data.root", moths, "--data.targets", "[woodcut]"]
    results = fgdg_run("fit", "--config", "manifest.yaml", *flags, *quick, "--data.balance", "class").results
    assert (results["val"]["n"], results["targets"]["woodcut"]["n"]) == (3 * 12, 24)
