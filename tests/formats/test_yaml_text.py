import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fgdg import FgdgError
from fgdg.formats.yaml_text import read_names, read_yaml, write_yaml

NAMES = [
    "03",
    "010",
    "1_000",
    "12E3",
    "1e-4",
    "no",
    "On",
    "1.10",
    "2024-01-01",
    "0x1F",
    "1:30",
    ".inf",
    "null",
    "~",
    "+1",
]
ALIASES = "a0: &a0 [x, x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))


def test_names_stay_as_typed_and_other_values_are_read():
    listed = f"[{', '.join(NAMES)}]"
    content = read_yaml(f"data: {{init_args: {{targets: {listed}, sources: 010}}}}\ndata.sources:\nlr: 1e-4\non: no")
    assert content["data"]["init_args"] == {"targets": NAMES, "sources": "010"}
    assert (content["data.sources"], content["lr"], content["on"]) == (None, 1e-4, False)
    assert read_names(listed) == NAMES
    assert [read_names(text) for text in ("010", "[]", "null", "a: b")] == [["010"], [], None, ["a: b"]]
    assert read_yaml("a: [010, true]\n1.10:", as_text=True) == {"a": ["010", "true"], "1.10": None}


def test_a_folder_that_looks_like_a_number_stays_as_typed():
    found = read_yaml("data: {root: 010, cache: null}\ntrainer.default_root_dir: 1.10")
    assert found == {"data": {"root": "010", "cache": None}, "trainer.default_root_dir": "1.10"}


def test_merged_aliases_may_be_overruled_and_are_copies():
    content = read_yaml("a: &a {x: [1], y: 2}\nb: {<<: *a, y: 3}")
    assert content == {"a": {"x": [1], "y": 2}, "b": {"x": [1], "y": 3}}
    assert content["a"]["x"] is not content["b"]["x"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trainer: {a: 1}\nmodel: {}\ntrainer: {b: 2}", "line 3: trainer is given twice"),
        ("a:\n  b: 1\n  'b': 2", "line 3: b is given twice"),
        ("[" * 100_000, "limit of 32 levels"),
        ("".join(" " * n + "a:\n" for n in range(1000)), "limit of 32 levels"),
        ("a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 99)), "limit of 32 levels"),
        (ALIASES, "limit of 100,000 values"),
        ("a: &a [*a]", "limit of 32 levels"),
        ("#" * 1_000_001, "limit of 1,000,000 bytes"),
        ("a: !!python/name:os.system", "tag .* is not allowed"),
        ("a: [1", "line 1"),
    ],
    ids=range(10),
)
def test_a_file_is_refused_with_the_place_or_the_limit(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(FgdgError, match=rf"c\.yaml.*{message}"):
        read_yaml(tmp_path / "c.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_byte_order_mark_gives_the_encoding(tmp_path, encoding):
    (tmp_path / "c.yaml").write_text("targets: [forêt]\r\n", encoding=encoding)
    assert read_yaml(tmp_path / "c.yaml") == {"targets": ["forêt"]}


@pytest.mark.slow
@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(st.text("0123456789eE_.:+-xo", max_size=5) | st.text(max_size=5)), st.floats(allow_nan=False))
@example(NAMES, 1e-5)
def test_what_is_written_reads_back_the_same_in_both_loaders(names, number):
    content = {"targets": names, "other": names, "lr": number, "none": None}
    text = write_yaml(content)
    assert read_yaml(text) == content == yaml.safe_load(text)
