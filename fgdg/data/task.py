"""What a model must be built for, worked out from an index before any image is checked."""

import logging

from fgdg.data.index import Index
from fgdg.data.plan import PlanSettings, Roles, keeps_validation
from fgdg.errors import FgdgError, listing, setting
from fgdg.formats.files import plain
from fgdg.images.rendering import ValueRange
from fgdg.images.task import Task
from fgdg.images.views import Views

log = logging.getLogger(__name__)


def labelled_roles(index: Index, roles: Roles, sources_named: bool) -> Roles:
    """A domain with no labels is no source, unless it was named as one, which is a mistake."""
    unlabelled = set(index.domains) - set(index.labelled_domains)
    bare = [name for name in roles[0] if name in unlabelled]
    if bare and (sources_named or bare == roles[0]):
        raise FgdgError(f"the source {listing(bare)} has no labelled image", "label some, or make it a target")
    if bare:
        log.warning("leaving out %s, which has no labelled image", listing(bare))
    return [name for name in roles[0] if name not in bare], roles[1]


def training_task(
    index: Index,
    roles: Roles,
    settings: PlanSettings,
    views: Views,
    adapting: bool = False,
    bands: list[int] | None = None,
    value_range: ValueRange = None,
) -> Task:
    """The classes, and how images are shown. Both come from the sources' training images alone."""
    sources, targets = roles
    untrained_splits = ["test", "val"] if keeps_validation(settings) else ["test"]
    trained = index.labels(sources, without=untrained_splits)
    if not trained:
        raise FgdgError("the sources have no training images", "put some in the split train")
    if len(trained) < 2:
        raise FgdgError(f"{listing(sources)} has only the class {trained[0]}", "train on two classes or more")
    if adapting and not targets:
        raise FgdgError(f"{setting('data.protocol', 'adaptation')} needs a target", f"set {setting('data.targets')}")
    classes, levels, coarse_level = index.class_map(sources)
    table = index.table
    paths = table["path"][table["domain"].isin(sources) & ~table["split"].isin(untrained_splits)].tolist()
    return Task(
        *(classes, levels, coarse_level, sources, views.size, views.test_crop),
        untrained=sorted(set(classes) - set(trained)),
        adapted_to=targets if adapting else [],
        rendering=plain(index.fit_rendering(paths, bands, value_range)),
    )
