"""`fgdg calibrate`."""

import sys

from fgdg.cli.explain import Moved


def calibrate(
    ckpt: str,
    *,
    output: str = "calibrated.ckpt",
    held_out: str | None = None,
    device: str = "auto",
    data: Moved = Moved(),
) -> None:
    """Copy an older checkpoint, and add the sample of its sources that assess, adapt and predict's answers need.

    Args:
        ckpt: The checkpoint. It is not changed.
        output: The checkpoint to write.
        held_out: In place of the run's data: a folder or manifest of labelled images that it was not trained on.
        device: auto, cpu, cuda, cuda:N or mps.
        data: Where the run's data is, if it has moved.
    """
    from fgdg.training.calibrate import calibrate

    file = calibrate(ckpt, output=output, held_out=held_out, data=data.changes(), device=device)
    print(f"wrote {file}", file=sys.stderr)
