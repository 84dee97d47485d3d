"""FACT-DML: Wang, Yuan, Qian, Wang and Li, ACM Multimedia 2022. `docs/fact_dml.md` maps its equations to this code."""

from typing import Any

from fgdg.data import Needs
from fgdg.errors import FgdgError, setting
from fgdg.losses.metric import MetricSettings
from fgdg.methods.fact import FACT

_DEFAULTS = MetricSettings()


class FACTDML(FACT):
    """FACT with a metric loss on semantically augmented logits: Eq. 20 of Wang et al., ACM Multimedia 2022.

    Args:
        dml: The metric loss's settings. The plug-in is this same loss, and is not added a second time.
    """

    own_needs = Needs(images_per_class=2, pairs_neighbours=True)

    def __init__(self, dml: MetricSettings = _DEFAULTS, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        plugin = self.metric
        self.metric = self.build_metric(dml, "model.dml")
        if plugin is not None and plugin.settings not in (_DEFAULTS, self.metric.settings):
            raise FgdgError(
                f"FACTDML has the metric loss already, so the settings in {setting('model.plugin')} would be ignored",
                f"give them under {setting('model.dml')}, or choose a host such as {setting('model')} FACT",
            )
