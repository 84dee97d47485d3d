import pytest
import torch

from benchmarks import gpu, options


def test_a_step_that_fails_or_hangs_costs_only_itself(monkeypatch, tmp_path):
    steps = [
        ("Hangs", ["-c", "import time; time.sleep(600)"], 0.3),
        ("Fails", ["-c", "print('before'); raise SystemExit('why')"], 300),
        ("Works", ["-c", "print('figure')"], 300),
    ]
    monkeypatch.setattr(gpu, "STEPS", steps)
    assert not gpu.run_steps(tmp_path / "gpu.md")
    _, hangs, fails, works = (tmp_path / "gpu.md").read_text().split("## ")
    assert "FAILED to end in time" in hangs
    assert "before\nwhy\n```\n\nFAILED with exit status 1" in fails
    assert "```\nfigure\n```\n\ndone" in works
    monkeypatch.setattr(gpu, "STEPS", steps[2:])
    assert gpu.run_steps(tmp_path / "gpu.md")


@pytest.mark.slow
def test_the_options_can_be_timed(capsys):
    options.gpu_options("cpu", batch=4, size=16, steps=1, backbone="convnet")
    rows = [line.split("|") for line in capsys.readouterr().out.splitlines() if line.endswith("|  |")]
    assert [float(row[3]) > 0 for row in rows] == [True] * 3


def test_without_a_gpu_nothing_is_reported_as_passed(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("sys.argv", ["gpu", "--output", str(tmp_path / "gpu.md")])
    with pytest.raises(SystemExit, match="no CUDA device"):
        gpu.main()
    assert not list(tmp_path.iterdir())
