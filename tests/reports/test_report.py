import csv
import io
import json
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from fgdg.cli import main
from fgdg.formats.predictions import RunPredictions
from fgdg.reports import report as library
from fgdg.sweeps import preflight

NAMES = ["a_b & c|d", "_x_ *y* <i> `z`", "[1](2) 5% #3 $4$", "=1+1", r"\bad{~^} &amp; --", 'C → P "α" é']


def put(folder, method="ERM", seed=0, targets=None, val=0.5, backbone="r18", selection="source_val", extra=(), **model):
    folder = folder / f"version_{len(list(folder.glob('version_*')))}"
    folder.mkdir(parents=True)
    results = {"format": 1, "method": method, "backbone": backbone, "seed": seed, "sources": ["s"], "classes": ["c"]}
    results |= {"selection": selection, "val": {"top1": val if selection == "source_val" else None, "n": 9}}
    results["targets"] = {name: {"top1": score, "n": 9} for name, score in (targets or {"t": 0.5}).items()}
    results["settings"] = {"model": {"arguments": model}, "data": {"arguments": {"num_workers": seed}}}
    (folder / "results.json").write_text(json.dumps(results | dict(extra)))
    return folder


@pytest.fixture
def planned(tmp_path, monkeypatch):
    """Lay out a sweep without running it, and give its runs."""
    monkeypatch.setattr(preflight, "check_jobs", lambda jobs, with_data: None)

    def plan(**content):
        (tmp_path / "s.yaml").write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")
        main(["sweep", str(tmp_path / "s.yaml"), "--output", str(tmp_path / "s"), "--print_commands", "true"])
        runs = json.loads((tmp_path / "s/sweep.json").read_text())["runs"]
        return [run | {"folder": tmp_path / "s" / run["folder"]} for run in runs]

    return plan


@pytest.fixture
def report(tmp_path, capsys):
    def run(*args):
        capsys.readouterr()
        main(["report", str(tmp_path), *map(str, args)])
        return capsys.readouterr().out

    return run


def lines_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def cells_of(markdown):
    """The table as a Markdown renderer reads it."""
    rows = []
    for token in MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown):
        if token.type == "tr_open":
            rows.append([])
        if token.type == "inline" and token.level > 3:
            assert {child.type for child in token.children} <= {"text"}
            rows[-1].append("".join(child.content for child in token.children))
    return rows


def test_the_statistics_are_scipys(planned, report):
    scores = np.random.default_rng(0).uniform(0.3, 0.9, (2, 2, 4))
    for run in planned(methods=["ERM", "HSSH"], tasks=["x", "y"], seeds=[0, 1, 2, 3]):
        score = scores[int(run["method"] == "HSSH"), int(run["task"] == "y"), run["seed"]]
        if run["name"] != "ERM, y, seed 1":
            put(run["folder"], run["method"], run["seed"], {run["task"]: score})
    erm, hssh = lines_of(report("--format", "csv"))
    scores *= 100
    ours, theirs = scores[1].mean(0), scores[0].mean(0)[[0, 2, 3]]
    low, high = stats.ttest_rel(ours[[0, 2, 3]], theirs).confidence_interval(0.95)
    gain = ours[[0, 2, 3]].mean() - theirs.mean()
    expected = {"x mean": scores[1, 0].mean(), "y sd": scores[1, 1].std(ddof=1), "Avg sd": ours.std(ddof=1), "Avg n": 4}
    expected |= {"Avg diff": gain, "Avg diff low": low, "Avg diff high": high, "Avg diff n": 3}
    expected["x diff low"] = stats.ttest_rel(scores[1, 0], scores[0, 0]).confidence_interval(0.95).low
    assert {key: float(hssh[key]) for key in expected} == pytest.approx(expected, abs=1e-4)
    assert (erm["y n"], erm["Avg diff"], erm["missing"]) == ("3", "", "ERM, y, seed 1")
    header, first, second = cells_of(report())
    assert header == ["Method", "Backbone", "x", "y", "Avg", "n", "Δ ERM [95% CI]"]
    assert first[4] == f"{theirs.mean():.2f} ± {theirs.std(ddof=1):.2f} (n=3)"
    assert second[6] == f"{gain:+.2f} [{low:+.2f}, {high:+.2f}] (n=3)".replace("-", "−")


def test_one_seed_has_no_spread_and_missing_runs_are_named(planned, report):
    erm, hssh, *_ = planned(methods=["ERM", "HSSH", "FACT"], tasks=["x"], seeds=[0, 1])
    put(erm["folder"], "ERM", targets={"x": 0.5})
    put(hssh["folder"], "HSSH", targets={"x": 0.625})
    text = report()
    assert cells_of(text)[2:] == [["HSSH", "r18", "62.50", "1", "+12.50"], ["FACT", "–", "–", "0", "–"]]
    assert "Missing: HSSH, x, seed 1." in text
    assert "Missing: FACT, x, seeds 0, 1." in text
    assert "chosen on source validation" in text


def test_a_note_says_why_a_difference_is_not_that_of_the_two_means(tmp_path, report):
    put(tmp_path, "ERM", 0, {"t": 0.5})
    put(tmp_path, "HSSH", 0, {"t": 0.6})
    assert "lacks some of the seeds" not in report()
    put(tmp_path, "ERM", 1, {"t": 0.7})
    text = report()
    assert cells_of(text)[2] == ["HSSH", "r18", "60.00", "1", "+10.00"]
    assert "A row that lacks some of the seeds is compared with ERM on those that it has." in text


def test_many_methods_that_were_not_run_share_one_note(planned, report):
    put(planned(methods=["ERM", *"ABCD"], seeds=[0, 1])[0]["folder"])
    text = report()
    assert [row[0] for row in cells_of(text)] == ["Method", "ERM"]
    assert text.endswith("- Missing: ERM, default, seed 1.\n- Not run: A, B, C, D.\n")


def test_runs_with_different_settings_are_never_pooled(tmp_path, report):
    for seed in (0, 1):
        put(tmp_path, "ERM", seed, {"t": 0.1}, lr=1)
        put(tmp_path, "ERM", seed, {"t": 0.2}, lr=2)
        put(tmp_path, "HSSH", seed, {"t": 0.3}, lr=2, stages=[1])
    put(tmp_path, "HSSH", 2, {"t": 0.4}, lr=2, stages=[1], backbone="r50")
    put(tmp_path, "HSSH", 3, {"t": 0.5}, lr=2, stages=[1], selection="oracle")
    put(tmp_path, "ERM", 0, {"t": 0.1}, lr=1)
    text = report()
    assert sorted(cells_of(text)[1:]) == [
        ["ERM", "r18", "model.lr=1", "source val", "10.00 ± 0.00", "2", "–"],
        ["ERM", "r18", "model.lr=2", "source val", "20.00 ± 0.00", "2", "–"],
        ["HSSH", "r18", "model.lr=2", "oracle", "50.00", "1", "–"],
        ["HSSH", "r18", "model.lr=2", "source val", "30.00 ± 0.00", "2", "+10.00 [+10.00, +10.00]"],
        ["HSSH", "r50", "model.lr=2", "source val", "40.00", "1", "–"],
    ]
    assert "1 left out" in text
    assert "oracle" in report("--format", "latex")


def test_nor_are_they_within_a_sweep(planned, report):
    for run in planned(methods=["ERM"], seeds=[0, 1]):
        put(run["folder"], seed=run["seed"], lr=run["seed"])
    assert [(line["settings"], line["Avg n"]) for line in lines_of(report("--format", "csv"))] == [
        ("model.lr=0", "1"),
        ("model.lr=1", "1"),
    ]


def test_a_row_is_compared_with_erm_on_its_own_backbone(planned, report):
    rows = {"ERM": ("ERM", "r18", 0.1), "ERM + x": ("ERM", "r18", 0.2), "VMamba": ("ERM", "v", 0.5)}
    rows["ours"] = ("HSSH", "v", 0.8)
    for run in planned(methods=list(rows)):
        method, backbone, score = rows[run["method"]]
        put(run["folder"], method, targets={"t": score}, backbone=backbone)
    assert [row[-1] for row in cells_of(report())[1:]] == ["–", "+10.00", "–", "+30.00"]
    assert "ours is compared with VMamba" in report()
    assert [row[-1] for row in cells_of(report("--baseline", "ours"))[1:]] == ["–", "–", "−30.00", "–"]


@pytest.fixture
def grid(planned):
    """Source validation prefers 1 on x and 10 on y. The targets prefer 2, and so does a lone seed on y."""
    validation = {"x": {"1": 0.9, "2": 0.5, "10": 0.7}, "y": {"1": 0.6, "2": 1.0, "10": 0.8}}
    for run in planned(methods=["HSSH"], tasks=["x", "y"], seeds=[0, 1], grid={"model.w": [10, 1, 2]}):
        value, task, seed = run["point"]["model.w"], run["task"], run["seed"]
        score = {"1": 0.1, "2": 0.9, "10": 0.3}[value] + seed / 50
        if (task, value, seed) != ("y", "2", 1):
            put(run["folder"], "HSSH", seed, {task: score}, validation[task][value], w=float(value))


def test_source_validation_picks_and_the_target_does_not(grid, report):
    (line,) = lines_of(report("--format", "csv"))
    assert (line["x mean"], line["y mean"], line["picked"]) == ("11.0", "31.0", "model.w=1 on x; model.w=10 on y")
    apart = lines_of(report("--format", "csv", "--pick", "[]", "--scores", "source_val"))
    assert [(line["settings"], line["x mean"]) for line in apart] == [
        ("model.w=10", "70.0"),
        ("model.w=1", "90.0"),
        ("model.w=2", "50.0"),
    ]


def test_nothing_is_picked_without_source_validation(planned, report):
    for run in planned(methods=["ERM"], grid={"model.lr": [1, 2]}):
        put(run["folder"], selection="oracle")
    assert [line["settings"] for line in lines_of(report("--format", "csv"))] == ["model.lr=1", "model.lr=2"]


def test_the_plot_shows_every_value_in_order(grid, report, tmp_path):
    panel = library.report(tmp_path).plot("model.w")[0].axes[0]
    assert [label.get_text() for label in panel.get_xticklabels()] == ["1", "2", "10"]
    target, validation = (list(bars.lines[0].get_ydata()) for bars in panel.containers)
    assert (target, validation) == (pytest.approx([11, 91, 31]), pytest.approx([90, 50, 70]))
    report("--plot", "model.w")
    assert (tmp_path / "model.w.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "model.w.pdf").read_bytes().startswith(b"%PDF")


def test_a_panel_without_runs_says_so(planned, tmp_path):
    for run in planned(methods=["ERM"], tasks=["done", "due"], grid={"model.w": [1, 2]}):
        if run["task"] == "done":
            put(run["folder"])
    panels = library.report(tmp_path).plot("model.w")[0].axes
    assert [panel.get_title() for panel in panels] == ["done", "due: no finished run"]


@pytest.fixture
def awkward(planned):
    published = {NAMES[0]: {NAMES[1]: ["1.50", None, "3"]}}
    for run in planned(methods=NAMES, tasks=NAMES[:2], published=published)[:-1]:
        put(run["folder"], backbone=NAMES[0])


def test_names_come_out_as_typed_in_markdown_and_csv(awkward, report, tmp_path):
    header, *rows = cells_of(report())
    assert header[2:4] == NAMES[:2]
    assert [row[0] for row in rows[:-1]] == NAMES
    assert rows[-1][:5] == [f"{NAMES[1]} (published)", "", "1.50", "–", "3"]
    report("--format", "csv", "--output", tmp_path / "t.csv")
    *lines, printed = lines_of((tmp_path / "t.csv").read_text(encoding="utf-8-sig"))
    assert [line["method"] for line in lines] == [name.replace("=", "'=") for name in NAMES]
    assert (printed["origin"], printed[f"{NAMES[0]} mean"]) == (f"published: {NAMES[0]}", "1.50")
    assert "published" not in report("--scores", "source_val")


def test_names_are_escaped_in_latex(awkward, report):
    assert "\n" + r"a\_b \& c\textbar{}d & a\_b \& c\textbar{}d & 50.00" in report("--format", "latex")


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="LaTeX is not installed")
def test_the_latex_compiles(awkward, report, tmp_path):
    report("--format", "latex", "--output", tmp_path / "table.tex")
    page = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{table}\end{document}"
    (tmp_path / "page.tex").write_text(page)
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "page"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout
    text = subprocess.check_output(["pdftotext", "-layout", "page.pdf", "-"], cwd=tmp_path, encoding="utf-8")
    # LaTeX's default font draws an underscore as a rule, which is not text.
    for shown in ("b & c|d", "*y* <i>", "[1](2) 5% #3 $4$", "=1+1", "&amp; --", "C → P", "Published in"):
        assert shown in text


def test_a_real_run_is_reported_without_importing_torch(trained):
    code = "import sys, fgdg.cli; fgdg.cli.main(); assert 'torch' not in sys.modules"
    text = subprocess.check_output([sys.executable, "-c", code, "report", trained.folder, "--format", "csv"], text=True)
    (line,) = lines_of(text)
    assert float(line["Avg mean"]) == pytest.approx(100 * trained.results["targets"]["woodcut"]["top1"], abs=1e-4)


def test_mistakes_get_a_message(refused, tmp_path):
    assert "no folder" in refused("report", "absent")
    assert "no finished training" in refused("report", ".")
    put(tmp_path)
    assert "no finished run has the setting model.x" in refused("report", ".", "--plot", "model.x")
    assert "set --baseline to one of: ERM" in refused("report", ".", "--baseline", "erm")
    assert "choose another --metric" in refused("report", ".", "--metric", "coarse")
    for text, expected in (("{", "cannot read"), ("[]", "not written by fgdg"), ('{"format": 9}', "upgrade fgdg")):
        (tmp_path / "results.json").write_text(text)
        assert expected in refused("report", ".")


def test_an_argument_that_came_later_parts_runs_only_if_it_was_set(tmp_path, report):
    put(tmp_path, seed=0, plugin=None)
    put(tmp_path, seed=1, plugin=None, smoothing=0.0, extra={"non_default": []})
    put(tmp_path, seed=1, plugin=None, smoothing=0.0, swad=None)
    put(tmp_path, seed=2, plugin=None, smoothing=0.1, extra={"non_default": ["model.smoothing"]})
    put(tmp_path, seed=3, plugin=None, swad={"patience": 3}, extra={"non_default": ["model.swad"]})
    put(tmp_path, seed=4, plugin={"weight": 1})
    rows = {line["settings"]: line["Avg n"] for line in lines_of(report("--format", "csv"))}
    assert rows == {"": "2", "model.smoothing=0.1": "1", "model.swad.patience=3": "1", "model.plugin.weight=1": "1"}


@pytest.mark.parametrize("kind", ["markdown", "latex", "html", "csv"])
def test_rows_that_saw_the_target_are_marked_and_never_pooled(tmp_path, report, kind):
    put(tmp_path, "ERM", 0, {"t": 0.1})
    put(tmp_path, "ERM", 0, {"t": 0.9}, extra={"command": "test"})
    put(tmp_path, "ERM", 0, {"t": 0.2}, extra={"command": "test", "protocol": "adapted"})
    put(tmp_path, "DANN", 0, {"t": 0.3}, extra={"protocol": "generalization"})
    put(tmp_path, "DANN", 1, {"t": 0.4}, extra={"protocol": "unlabelled_targets"})
    text = report("--format", kind)
    if kind == "csv":
        assert [(line["protocol"], line["Avg mean"], line["Avg diff"]) for line in lines_of(text)] == [
            ("generalization", "10.0", ""),
            ("adapted", "20.0", "10.0"),
            ("generalization", "30.0", "20.0"),
            ("unlabelled_targets", "40.0", ""),
        ]
    else:
        for words in ("ERM (adapted)", "DANN (saw unlabelled targets)", "are not domain generalization"):
            assert words in text


def predicted(folder, answers, paths="0123"):
    count = len(answers)
    RunPredictions(list(paths), ["t"] * count, ["<b>"] * count, answers, [""] * count).write(
        folder / "predictions.json"
    )


def test_the_interval_uses_the_images_if_both_methods_met_the_same(tmp_path):
    for seed in (0, 1):
        predicted(put(tmp_path, "ERM", seed, {"t": 0.25}), ["<b>", "x", "x", "x"])
        predicted(put(tmp_path, "HSSH", seed, {"t": 0.75}), ["x", "<b>", "<b>", "<b>"], "3210")
        predicted(put(tmp_path, "RSC", seed, {"t": 0.5}), ["<b>", "<b>", "x", "x"], "4567")
    frame = library.report(tmp_path).frame.set_index("method")
    expected = stats.ttest_1samp([0, 100, 100, 0], 0).confidence_interval()
    assert tuple(frame.loc["HSSH", ["Avg diff low", "Avg diff high"]]) == pytest.approx(expected, abs=1e-3)
    assert tuple(frame.loc["RSC", ["Avg diff low", "Avg diff high"]]) == (25, 25)
    assert "For RSC: Its interval is Student's, over the seeds alone" in library.report(tmp_path).text()


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_names_stay_text_in_a_sweep_s_card_and_in_a_notebook(awkward, report, tmp_path):
    for text in (report("--format", "html"), library.report(tmp_path)._repr_html_()):
        page = Page(text)
        assert set(NAMES) <= set(page.texts)
        assert "i" not in page.tags
    assert "The sweep is unfinished: 1 run is missing." in Page(report("--format", "html")).texts


def test_a_run_s_card_holds_all_it_shows_and_no_path(tmp_path):
    folder = put(tmp_path, targets={"t": 0.25}, pretrained="/home/someone/weights.pth")
    predicted(folder, ["<b>", "=1+1", "=1+1", "x"])
    (folder / "figures").mkdir()
    (folder / "figures/tsne.png").write_bytes(b"\x89PNG")
    main(["report", str(folder), "--output", str(tmp_path / "card.html")])
    text = (tmp_path / "card.html").read_text(encoding="utf-8")
    page = Page(text)
    assert {"Its accuracy is 25.0% on the target t.", "<b>", "25%", "=1+1 (2)", "weights.pth"} <= set(page.texts)
    assert page.links == ["data:image/png;base64,iVBORw=="]
    assert "someone" not in text


def test_a_heading_counts_the_sources_if_they_are_many(tmp_path):
    put(tmp_path / "run")
    (file,) = tmp_path.rglob("results.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"sources": [f"camera_{n}" for n in range(243)]}))
    assert "| camera_0 + 242 more → " in " ".join(library.report(tmp_path).text().split())


def test_runs_with_no_target_show_their_validation(tmp_path):
    put(tmp_path, val=0.875, extra={"targets": {}})
    main(["report", str(tmp_path), "--output", str(tmp_path / "card.html")])
    page = (tmp_path / "card.html").read_text(encoding="utf-8")
    assert "87.5" in page and "source validation" in page
