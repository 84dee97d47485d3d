"""Which sampler a run's settings and its method's needs call for."""

import logging
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fgdg.data import samplers
from fgdg.data.contracts import Needs
from fgdg.errors import FgdgError, require, setting
from fgdg.formats.makeup import Makeup
from fgdg.ops import ranks

log = logging.getLogger(__name__)

BatchMakeup = Literal["mixed", "per_domain", "one_domain", "partners"]


@dataclass(frozen=True)
class Batching:
    """How training batches are made up. See `DomainData` for the fields."""

    batch_size: int
    batches: BatchMakeup = "mixed"
    batch_size_per_domain: bool = False
    epoch_steps: int | None = None
    balance: Literal["class", "domain"] | None = None
    images_per_class: int | None = None

    def makeup(self, needs: Needs) -> Makeup:
        """What a batch holds for a method with these needs."""
        return Makeup.of(needs.makeup, self.batches, self.batch_size_per_domain, self.images_per_class)

    def size(self, needs: Needs, domains: int) -> int:
        """The labelled images of a step on one rank."""
        makeup, size = self.makeup(needs).batches, self.batch_size
        if makeup == "partners":
            require(size % 2 == 0, "data.batch_size", size, "even, since each image has a partner")
        if makeup != "per_domain":
            return size
        if self.batch_size_per_domain:
            return size * domains
        if size < domains:
            raise FgdgError(
                f"a batch of {size} cannot hold an image of each of the {domains} sources",
                f"raise {setting('data.batch_size')}, or name fewer domains in {setting('data.sources')}",
            )
        return size - size % domains

    def sampler(
        self, needs: Needs, rows: np.ndarray, fine: np.ndarray, domain: np.ndarray, seed: int, unlabelled: int
    ) -> samplers.TrainSampler:
        """The sampler of these training rows, on this rank."""
        makeup, domains = self.makeup(needs), len(np.unique(domain))
        if (size := self.size(needs, domains)) < self.batch_size:
            log.info("each batch has %d images of each of the %d sources", size // domains, domains)
        # DomainBed draws with replacement, which is what one stratum for all rows means.
        uniform = np.zeros_like(fine) if self.batch_size_per_domain else None
        shuffled = needs.pairs_neighbours and needs.batches != "per_domain"
        kinds: dict[str, Any] = {
            "mixed": samplers.TrainSampler,
            "per_domain": samplers.BalancedSampler if shuffled else samplers.PerDomainSampler,
            "one_domain": samplers.OneDomainSampler,
            "partners": samplers.PartnerSampler,
        }
        return kinds[makeup.batches](
            rows,
            fine,
            size,
            seed,
            images_per_class=makeup.images_per_class,
            strata={"class": fine, "domain": domain, None: uniform}[self.balance],
            rank=ranks.rank(),
            ranks=ranks.world_size(),
            domains=domain,
            steps=self.epoch_steps,
            unlabelled=unlabelled,
        )
