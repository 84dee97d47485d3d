"""`fit`: train or solve, then score the chosen checkpoint on the targets."""

from lightning.pytorch import seed_everything

from fgdg.errors import FgdgError, setting
from fgdg.methods import LinearProbe
from fgdg.training import solving, stepping
from fgdg.training.run import Run
from fgdg.training.settings import Settings


def fit(settings: Settings) -> Run:
    """Make a run, or go on with the one whose checkpoint the settings hold."""
    # For the first weights, and for Lightning to hand on to the other ranks.
    seed_everything(settings.seed, workers=True, verbose=False)
    if issubclass(settings.class_of("model"), LinearProbe):
        return solving.fit(settings)
    if settings.values["time_limit"] is not None:
        raise FgdgError(
            f"{setting('time_limit')} chooses among the quick recipes, and not for a method that trains in steps",
            f"leave out the method, or end its training in time with {setting('trainer.max_time', '00:00:10:00')}",
        )
    return stepping.fit(settings)
