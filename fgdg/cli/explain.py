"""`fgdg explain`."""

import sys
from dataclasses import asdict, dataclass
from typing import Any

from fgdg.formats.yaml_text import read_names


@dataclass(frozen=True)
class Moved:
    """Where the data that a run was trained on is now.

    Args:
        root: The folder that holds the data, if it has moved.
        manifest: The manifest, if it has moved.
    """

    root: str | None = None
    manifest: str | None = None

    def changes(self) -> dict[str, Any]:
        """Those that were given."""
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class Data(Moved):
    """Changes to the data that the run was trained on.

    Args:
        root: The folder that holds the data, if it has moved.
        manifest: The manifest, if it has moved.
        targets: The domains to draw as targets, as in '[a, b]'. With `[]`, only the sources are drawn.
    """

    targets: str | None = None

    def changes(self) -> dict[str, Any]:
        """Those that were given. A domain called 03 keeps its name."""
        return super().changes() | ({} if self.targets is None else {"targets": read_names(self.targets)})


def explain(
    *ckpts: str,
    output: str = "figures",
    stage: int | None = None,
    images: int | None = None,
    device: str = "auto",
    data: Data = Data(),
    generate: bool = False,
) -> None:
    """Draw every figure for a finished run, or for two side by side.

    Args:
        ckpts: The best.ckpt of a run, or a baseline's and then a method's.
        output: The folder to write to.
        stage: The stage that Grad-CAM looks at, counted from 1. By default the last.
        images: How many images the figures are drawn from. By default 8 a class, and from 320 to 1600.
        device: auto, cpu, cuda, cuda:N or mps.
        data: Changes to the data of the first checkpoint's run.
        generate: Also generate images from ISDA's moved features. That takes minutes on a CPU.
    """
    from fgdg.training.explain import explain

    files = explain(
        *ckpts, output=output, stage=stage, images=images, device=device, data=data.changes(), generate=generate
    )
    print(f"{len(files)} figures are in {output}", file=sys.stderr)
