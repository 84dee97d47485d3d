"""How long `fgdg --help` takes: `python -m benchmarks.startup`."""

import subprocess
import sys
from functools import partial

from benchmarks.measure import Ratio, best_times, table


def main() -> None:
    """Print the table."""
    commands = {"help": ["-m", "fgdg", "--help"], "import": ["-c", "import lightning"]}
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    times = best_times({name: partial(run, [sys.executable, *words]) for name, words in commands.items()})
    print(table([Ratio("`fgdg --help` / `import lightning`", times["help"], times["import"], at_most=0.25)]))


if __name__ == "__main__":
    main()
