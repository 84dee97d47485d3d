"""The baseline."""

from torch.nn.functional import cross_entropy

from fgdg.data import Batch
from fgdg.methods.base import Method, Step


class ERM(Method):
    """Empirical risk minimisation: cross-entropy on the pooled sources."""

    def step(self, batch: Batch) -> Step:
        """The one term."""
        pooled = self.backbone(batch.images)
        return Step({"cls": cross_entropy(self.head(pooled), batch.fine)}, pooled, batch.fine, batch.ids)
