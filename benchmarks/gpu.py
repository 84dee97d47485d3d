"""Every GPU test and benchmark, in under ten minutes: `python -m benchmarks.gpu [--output FILE]`."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import torch

# Title, arguments of Python, and the second by which the step must have ended. One that ends early leaves its time.
STEPS = [
    ("Machine", ["-m", "fgdg", "doctor"], 40),
    ("Speed and memory", ["-m", "benchmarks.gpu_speed"], 150),
    ("The quick recipe and several ranks", ["-m", "benchmarks.sharing", "--device", "cuda"], 270),
    ("Tests", ["-m", "pytest", "tests/gpu", "-q", "-rs", "--tb=short", "-p", "no:cacheprovider"], 420),
    ("Options", ["-m", "benchmarks.options", "--device", "cuda"], 590),
]


def run_steps(output: Path) -> bool:
    """Run each step in its own process, which a GPU fault may end, and write its output. Tell whether all passed."""
    start, passed = time.monotonic(), True
    with output.open("w", encoding="utf-8") as report:
        for title, arguments, deadline in STEPS:
            print(f"{title}: ", end="", flush=True)
            print(f"## {title}\n\n```", file=report, flush=True)
            try:
                status = subprocess.run(
                    [sys.executable, "-u", *arguments],
                    cwd=Path(__file__).parents[1],
                    stdout=report,
                    stderr=subprocess.STDOUT,
                    timeout=start + deadline - time.monotonic(),
                ).returncode
                verdict = f"FAILED with exit status {status}" if status else "done"
            except subprocess.TimeoutExpired:
                verdict = "FAILED to end in time"
            passed &= verdict == "done"
            print(verdict)
            print(f"```\n\n{verdict}, {time.monotonic() - start:.0f} s after the start\n", file=report, flush=True)
    return passed


def main() -> None:
    """Exit with status 1 if there is no GPU or a step fails. A missed target is a figure, not a failure."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__.partition(":")[0])
    parser.add_argument("--output", type=Path, default=Path("runs/gpu.md"), help="the report (default: %(default)s)")
    output = parser.parse_args().output
    if not torch.cuda.is_available():
        sys.exit(
            "error: torch finds no CUDA device\n  run this on a machine with one; `fgdg doctor` shows what it sees"
        )
    output.parent.mkdir(parents=True, exist_ok=True)
    passed = run_steps(output)
    print(f"the report is in {output}")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
