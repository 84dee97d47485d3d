"""A command that torchrun or srun has started on several ranks."""

from collections.abc import Callable, Sequence

from fgdg.launchers import launch


def once(command: Callable[[], None], words: Sequence[str]) -> None:
    """Run a command that takes no training steps. Of several ranks only the first does, and the others embed for it."""
    place = launch()
    if place is None or place.size == 1:
        command()
    else:
        from fgdg.model.helpers import run_once

        run_once(command, words, place)
