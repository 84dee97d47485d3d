"""Checkpoints on the Hugging Face hub, named as `hf-hub:USER/REPOSITORY[/FILE][@REVISION]`."""

import os
import re
from pathlib import Path

from fgdg.errors import FgdgError

_PREFIXES = ("hf-hub:", "hf_hub:")
_NAME = re.compile(r"hf[-_]hub:([^/@]+/[^/@]+)(?:/([^@]+))?(?:@(.+))?")


def is_on_hub(file: str | os.PathLike[str]) -> bool:
    """Whether it is such a name, and not a path."""
    return os.fspath(file).startswith(_PREFIXES)


def local_file(file: str | os.PathLike[str]) -> Path:
    """The path as it is, or the hub's file in its cache. A repository's file is `best.ckpt` unless it is named."""
    if not is_on_hub(file):
        return Path(file).expanduser()
    from huggingface_hub import hf_hub_download

    parts = _NAME.fullmatch(Path(file).as_posix())
    if parts is None:
        raise FgdgError(f"{file} names no repository", "write hf-hub:USER/REPOSITORY, and then any /FILE and @REVISION")
    repository, name, revision = parts.groups()
    name = name or "best.ckpt"
    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # The hub's client raises a dozen unrelated types.
        raise FgdgError(
            f"cannot fetch {name} from https://huggingface.co/{repository} ({type(error).__name__})",
            f"check the network and the name; another file is named as in hf-hub:{repository}/site.ckpt",
            "a private repository needs `hf auth login`",
        ) from error
