import pytest
import torch

from benchmarks import gpu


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


def test_without_a_gpu_nothing_is_reported_as_passed(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("sys.argv", ["gpu", "--output", str(tmp_path / "gpu.md")])
    with pytest.raises(SystemExit, match="no CUDA device"):
        gpu.main()
    assert not list(tmp_path.iterdir())
