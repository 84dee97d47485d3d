"""How a run's batches are made up, which its settings and its method's needs decide together."""

from collections.abc import Mapping
from typing import NamedTuple, Self


class Makeup(NamedTuple):
    """What a batch holds. Each field is named after the data module's argument."""

    batches: str = "mixed"
    images_per_class: int = 1

    @classmethod
    def of(cls, needs: "Makeup", batches: str, batch_size_per_domain: bool, images_per_class: int | None) -> Self:
        """The method decides which domains meet, and the settings how many images of a class do."""
        if needs.batches != "mixed":
            batches = needs.batches
        elif batch_size_per_domain and batches == "mixed":
            batches = "per_domain"
        return cls(batches, images_per_class or needs.images_per_class)

    @classmethod
    def of_settings(cls, needs: "Makeup", settings: Mapping[str, str]) -> Self:
        """The same, from settings as they would be typed."""
        per_domain = settings.get("data.batch_size_per_domain", "").lower() in ("true", "yes")
        count = settings.get("data.images_per_class", "")
        return cls.of(
            needs, settings.get("data.batches", "mixed"), per_domain, int(count) if count.isdecimal() else None
        )

    def flags_beside(self, other: "Makeup") -> dict[str, str]:
        """The settings that give these batches to a run which has the `other`."""
        return {f"data.{name}": str(value) for name, value in self._asdict().items() if value != getattr(other, name)}
