"""`split.json`: which source images chose the checkpoint, and a digest of all of them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from fgdg.formats.files import FORMATS, check_format


@dataclass(frozen=True)
class Split:
    """A run's split. Its checkpoints hold a copy.

    Args:
        seed: The seed that it was drawn with.
        digest: Stands for the domain, path, label and split of every source image.
        train_images: How many images were trained on.
        val: The paths of the validation images.
    """

    seed: int
    digest: str
    train_images: int
    val: list[str]

    @classmethod
    def from_dict(cls, content: Mapping[str, Any], source: object = "the checkpoint") -> Self:
        """What `as_dict` gave, in this release or an earlier one."""
        check_format("split", content["format"], source)
        return cls(content["seed"], content["digest"], content["train_images"], list(content["val"]))

    def as_dict(self) -> dict[str, Any]:
        """The file's content."""
        return {"format": FORMATS["split"], **asdict(self)}
