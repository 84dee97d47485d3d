import tracemalloc

import numpy as np
import pandas as pd
import pytest

from fgdg.formats import tables


def table_of(count):
    paths = [f"={row}.jpg" for row in range(count)]
    return pd.DataFrame({"path": paths, "label": np.resize(["fox", None, "@hare"], count), "share": 1 / 3})


@pytest.mark.parametrize("count", [0, 1, 4, 9])
@pytest.mark.parametrize("last", ["fox", "héron"])
def test_blocks_give_the_file_that_one_would(tmp_path, monkeypatch, count, last):
    table = table_of(count)
    table.loc[table.index[-1:], "label"] = last
    before = table.copy()
    tables.write_csv(table, tmp_path / "whole.csv")
    monkeypatch.setattr(tables, "_BLOCK", 4)
    tables.write_csv(table, tmp_path / "blocks.csv")
    written = (tmp_path / "blocks.csv").read_bytes()
    assert written == (tmp_path / "whole.csv").read_bytes()
    assert written.startswith(b"\xef\xbb\xbf") == (last == "héron" and count > 0)
    assert written.count(b"\r\n") == count + 1
    assert table.equals(before)


def test_a_longer_table_takes_no_more_memory_to_write(tmp_path, monkeypatch):
    def peak(table):
        tracemalloc.start()
        try:
            tables.write_csv(table, tmp_path / "table.csv")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    monkeypatch.setattr(tables, "_BLOCK", 1000)
    assert peak(table_of(12_000)) < 1.5 * peak(table_of(2000))
