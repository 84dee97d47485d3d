"""The data module that every benchmark extends: settings in, a plan and its loaders out."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import pandas as pd
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader

from fgdg.data.archives import Archive
from fgdg.data.arguments import SelectionMetric, Transform, check_arguments
from fgdg.data.batching import Batching, BatchMakeup
from fgdg.data.bursts import APART, divided
from fgdg.data.contracts import Needs
from fgdg.data.dataset import Images
from fgdg.data.device_augment import augment_training_batch
from fgdg.data.domains import Names, as_names, choose_roles
from fgdg.data.index import Index
from fgdg.data.loaders import Loaders
from fgdg.data.plan import Plan, PlanSettings, Roles, Selection, Skipped, scoring_plan, training_plan
from fgdg.data.resuming import resumed_plan
from fgdg.data.screening import check_subgroups
from fgdg.data.splits import with_holdout
from fgdg.data.task import labelled_roles, training_task
from fgdg.errors import FgdgError, setting, shell_command
from fgdg.evaluation.bursts import Bursts, check_bursts
from fgdg.extensions import Registry, class_name
from fgdg.formats.files import plain
from fgdg.formats.learnt import packed, unpacked
from fgdg.images.augment import augmentation_names, transform_name
from fgdg.images.cache import prepare_cache
from fgdg.images.detections import Detections
from fgdg.images.inputs import ImageInput
from fgdg.images.reading import UnreadableImage
from fgdg.images.rendering import Rendering, ValueRange
from fgdg.images.task import Task
from fgdg.images.views import Views
from fgdg.seeds import derive, run_seed


class DomainData(LightningDataModule):
    """Images from several domains. A subclass only says how to build their index.

    Args:
        root: The folder that holds the data.
        sources: Domains to train on. By default, those that are not targets.
        targets: Domains to test on. By default, those that are not sources.
        image_size: Side of the square that the model sees.
        batch_size: Images a step on each device.
        num_workers: Loader processes for each device. By default the spare cores, up to 8; from Python on macOS and
            Windows, none.
        selection: How the checkpoint is chosen: on held-out source images; the last epoch; or on the targets.
        val_fraction: Share of each source that is held out, unless it brings its own validation split.
        crop_area: Least share of the image that a random training crop covers.
        flip: Mirror half of the training images.
        vertical_flip: Turn half of them upside down, which suits overhead images.
        jitter: Strength of random changes to brightness, contrast, saturation and hue.
        test_crop: Central share of each side that evaluation keeps.
        balance: Draw each class, or each domain, equally often.
        images_per_class: Images of a class that are put in the same batch. By default, what the method asks for.
        unseen_classes: What to do with target images of a class that no source has. Skipped ones are counted.
        verify: Decode every image once before training.
        unreadable: What to do with an image that is missing or cannot be decoded. Skipped ones are counted.
        cache: A folder in which to keep resized images. It makes loading faster and changes no result.
        seed: Decides every random choice. `fit` passes the run's.
        augment: More augmentation, in this order: a list of rand_augment, trivial_augment, greyscale and blur.
        transform: Your own last step for each training crop: a callable on a PIL image, or a path such as mine.Noise.
        squash: Take the training crop as if the image were square. If false, take it as RandomResizedCrop does.
        bands: The one to three bands, counted from 1, that become red, green and blue.
        value_range: The values that become black and white, or `image` to stretch each image by itself. By default
            they are fitted on the sources.
        batches: What a batch holds: any images; equally many of each source; those of one source; or FACT's pairs,
            an image and a partner from a source drawn uniformly. What the method needs comes first.
        batch_size_per_domain: Draw `batch_size` images of each source for a step, with replacement, as DomainBed does.
        epoch_steps: Batches in an epoch. By default, as many as the training images fill.
        holdout: Use DomainBed's split in place of the data's own: this share of every domain is held out. That of a
            source validates, and that of a target is not scored.
        protocol: Under `adaptation` the method also trains on the targets' images, without their labels.
        layout: What each level of a folder tree is, as in domain/split/class. By default it is read off the tree.
        split_names: The split (train, val, test or skip) that a folder or a cell of another name stands for.
        selection_metric: The validation score that chooses the checkpoint.
        augment_on_device: Apply `jitter` and `augment` to whole batches on the model's device, and not in the loader.
        bursts: `auto` finds the copies and frames that must not be split, `off` takes each file for a picture of its
            own, and a number is the longest pause in a burst in seconds. A benchmark keeps its protocol under `auto`.
        detections: MegaDetector's JSON file. Each animal's box is then an image, with the label of its file.
        min_detection: The least confidence of such a box. By default the file's own threshold, or else 0.2.
    """

    registry: ClassVar[Registry] = Registry("data")
    domains: ClassVar[tuple[str, ...]] = ()
    """A benchmark's domains, with the default target last. If empty, the domains are those found."""
    default_root: ClassVar[str | None] = None
    path_arguments: ClassVar[tuple[str, ...]] = ("root", "detections")
    """Arguments that say where the data is. They are stored as absolute paths, and may change when it moves."""
    free_arguments: ClassVar[tuple[str, ...]] = ("num_workers", "verify", "cache")
    """Arguments that change no result, and so may differ when a run is resumed."""
    object_arguments: ClassVar[tuple[str, ...]] = ("transform",)
    """Arguments that are not plain values, and so are not stored. Each is kept in the attribute of its name."""
    validation_domains: ClassVar[tuple[str, ...]] = ()
    """Domains that are neither sources nor targets, and choose the checkpoint in place of held-out source images."""
    published_counts: ClassVar[dict[str, int]] = {}
    """The images in each of a benchmark's domains. A run on other numbers is warned."""
    earlier_counts: ClassVar[dict[str, int]] = {}
    """Those of an earlier version that papers have used, which are accepted as well."""
    benchmark: ClassVar[str | None] = None
    """A benchmark's name in `fgdg download`, which is also that of its config."""
    archives: ClassVar[dict[str, Archive]] = {}
    """What `fgdg download` fetches. An archive goes by its domain, or by the benchmark if it holds them all."""

    def __init_subclass__(cls, register: bool = True, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if register:
            cls.registry.add(cls)

    def __init__(
        self,
        root: str | Path | None = None,
        sources: Names = None,
        targets: Names = None,
        image_size: int = 224,
        batch_size: int = 32,
        num_workers: int | None = None,
        selection: Selection = "source_val",
        val_fraction: float = 0.1,
        crop_area: float = 0.6,
        flip: bool = True,
        vertical_flip: bool = False,
        jitter: float = 0.0,
        test_crop: float = 1.0,
        balance: Literal["class", "domain"] | None = None,
        images_per_class: int | None = None,
        unseen_classes: Literal["error", "skip"] = "error",
        verify: bool = True,
        unreadable: Literal["error", "skip"] = "error",
        cache: str | Path | None = None,
        seed: int | None = None,
        augment: list[str] | str | None = None,
        transform: Transform = None,
        squash: bool = True,
        bands: list[int] | None = None,
        value_range: ValueRange = None,
        batches: BatchMakeup = "mixed",
        batch_size_per_domain: bool = False,
        epoch_steps: int | None = None,
        holdout: float | None = None,
        protocol: Literal["generalization", "adaptation"] = "generalization",
        layout: str | None = None,
        split_names: dict[str, str] | None = None,
        selection_metric: SelectionMetric = "top1",
        augment_on_device: bool = False,
        bursts: Bursts = "auto",
        detections: str | Path | None = None,
        min_detection: float | None = None,
    ) -> None:
        super().__init__()
        check_arguments(locals())
        self.save_hyperparameters(ignore=["seed", *self.object_arguments], logger=False)
        self.hparams.update(plain(self.hparams), transform=transform_name(transform))
        steps = augmentation_names(augment)
        self.hparams["augment"] = list(steps) or None

        root = root or self.default_root
        self.root = Path(root).expanduser() if root else None
        self.given_sources, self.given_targets = as_names(sources), as_names(targets)
        cache = Path(cache).expanduser().absolute() if cache else None
        self._views = Views(
            image_size, test_crop, crop_area, flip, vertical_flip, jitter, cache, squash, steps, transform
        )
        self.transform, self.bands, self.value_range = transform, bands, value_range
        self.batch_size, self.num_workers = batch_size, num_workers
        self.selection, self.val_fraction, self.holdout, self.protocol = selection, val_fraction, holdout, protocol
        self.balance, self.images_per_class = balance, images_per_class
        self.batches, self.batch_size_per_domain, self.epoch_steps = batches, batch_size_per_domain, epoch_steps
        self.unseen_classes, self.unreadable, self.verify = unseen_classes, unreadable, verify
        self.selection_metric, self.augment_on_device = selection_metric, augment_on_device
        self.layout, self.split_names = layout, split_names
        self.bursts = self.hparams["bursts"] = check_bursts(bursts, "data.bursts")
        self.detections = detections
        self.min_detection = min_detection
        self.learnt: frozenset[str] = frozenset()
        """The digests of the files that the first weights were trained on. None of them validates."""
        self.seed = run_seed(seed)
        self.problems: dict[str, str] | None = None
        """Why each unreadable path cannot be read. A caller that has decoded every image may set it."""
        self._epoch = 0

    def build_index(self) -> Index:
        """List the images of every domain that is on disk."""
        raise NotImplementedError

    def missing(self, domain: str) -> FgdgError:
        """The error for one of `domains` that has no images."""
        archive = self.archives.get(domain) or self.archives.get(self.benchmark or "")
        if archive is None or self.benchmark is None:
            return FgdgError(f"no images of {domain} under {self.root}", f"set {setting('data.root')}")
        part = "" if domain in self.archives else f" of {domain}"
        return FgdgError(
            f"no {archive.title} images{part} under {self.root}",
            f"expected {'paths' if archive.holds else 'class folders'} such as {archive.example}",
            f"run `{shell_command('download', self.benchmark, root=self.root)}`, or set {setting('data.root')}",
        )

    def default_roles(self, known: list[str]) -> tuple[list[str] | None, list[str] | None]:
        """The sources and targets to use. None stands for the remaining domains."""
        if self.given_sources is None and self.given_targets is None:
            return None, known[-1:] if self.domains else []
        return self.given_sources, self.given_targets

    def existing_root(self) -> Path:
        """The root, or an error if there is no such folder."""
        if self.root is None:
            raise FgdgError("no data folder was given", f"set {setting('data.root')} DIR")
        if not self.root.is_dir():
            raise FgdgError(
                f"the data folder {self.root} does not exist", f"set {setting('data.root')} to the images' folder"
            )
        return self.root

    def replaced(self, **arguments: Any) -> Self:
        """A new data module with some other arguments."""
        objects = {name: getattr(self, name) for name in self.object_arguments}
        other = type(self)(**{**self.hparams, **objects, **arguments})
        other.seed = arguments.get("seed", self.seed)
        return other

    def for_cross_validation(self) -> Self:
        """A new data module that holds out no images at random, since folds take their place.

        A validation split of the data's own is kept. The stored arguments keep the rule that was asked for.
        """
        other = self.replaced()
        other.index = self.index
        table = self.index.table
        own_split = (table["split"][table["domain"].isin(self.roles[0])] == "val").any()
        if self.selection == "source_val" and not (own_split or self.holdout or self.validation_domains):
            other.selection = "last"
        return other

    def for_model(
        self,
        task: Task,
        val_paths: list[str] | None = None,
        everything: bool = False,
        *,
        selection: Selection | None = None,
        learnt: frozenset[str] = frozenset(),
    ) -> Self:
        """A new data module that scores a trained model. The domains that are not scored need not be on disk.

        Args:
            task: The model's. It gives the class map, and how images are shown.
            val_paths: Score these validation images. By default, the targets and the sources' test splits are scored.
            everything: Make every labelled image a target, whatever its domain or its split is called.
            selection: The rule that chose the model's checkpoint. By default, this module's.
            learnt: The digests of files that are not to be scored, since the model was trained on them.
        """
        other = copy.copy(self)
        other.trainer = None
        other.learnt = learnt
        other.selection = selection or self.selection
        settings = other._plan_settings(Rendering.stored(task.rendering))
        if val_paths is None:
            settings = replace(settings, validation_domains=())
        if everything:
            settings = replace(settings, holdout=None)
            roles: Roles = [], other.index.labelled_domains
        else:
            validating = val_paths is not None and other.selection != "oracle"
            roles = other._roles_to_score(task, [] if validating else self.given_targets, settings)
        other._follow(scoring_plan(other._split_index(settings), roles, task, settings, val_paths))
        return other

    @cached_property
    def index(self) -> Index:
        """Everything on disk."""
        detections = Detections(self.detections, self.min_detection) if self.detections else None
        return divided(self.build_index(), detections)

    @property
    def expected_counts(self) -> dict[str, int]:
        """The published counts of the version that is on disk."""
        found = self.index.table["domain"].value_counts() if self.earlier_counts else {}
        earlier = any(found.get(domain) == count for domain, count in self.earlier_counts.items())
        return self.earlier_counts if earlier else self.published_counts

    @cached_property
    def roles(self) -> Roles:
        """The sources and the targets."""
        known = self._in_roles(self.domains or self.index.domains)
        chosen = choose_roles(known, self._in_roles(self.index.domains), *self.default_roles(known))
        sources, targets = labelled_roles(self.index, chosen, sources_named=self.given_sources is not None)
        self._require([*sources, *targets, *self._plan_settings().validation_domains])
        return sources, targets

    @cached_property
    def domain_names(self) -> list[str]:
        """The names that `Batch.domain` numbers: the sources, the targets, and any domains that only validate."""
        return [*self.roles[0], *self.roles[1], *self._plan_settings().validation_domains]

    @cached_property
    def task(self) -> Task:
        """What the model must be built for. Unlike `plan`, it does not need every image to be decoded."""
        settings = self._plan_settings()
        adapting = self.protocol == "adaptation"
        index = self._split_index(settings)
        return training_task(index, self.roles, settings, self._views, adapting, self.bands, self.value_range)

    @cached_property
    def plan(self) -> Plan:
        """The images in use and their splits. Making it runs every check, and decodes each image if `verify` is set."""
        task = self.task
        settings = self._plan_settings(self.views.rendering)
        prepare_cache(self.views.cache)
        steps = self.views.steps  # A user's transform must be found, and must give an image.
        plan = training_plan(self._split_index(settings), self.roles, task, settings)
        if self.selection_metric == "worst_group":
            check_subgroups(plan.val_rows)
        if steps and self.transform is not None:
            with suppress(UnreadableImage):
                self.views.training(self.inputs(plan.source_rows[:1])[0], self.seed)
        return plan

    @cached_property
    def views(self) -> Views:
        """What becomes of an image. Data that cannot be trained on is shown as each image suggests."""
        with suppress(FgdgError):
            return replace(self._views, rendering=Rendering.stored(self.task.rendering))
        return self._views

    @cached_property
    def images(self) -> Images:
        """The data set over `rows`."""
        return self._data_set()

    @property
    def rows(self) -> pd.DataFrame:
        """The images in use, checked, with `split` filled in. Every target image is in the split `test`."""
        return self.plan.rows

    @property
    def val_rows(self) -> pd.DataFrame:
        """The images that choose the checkpoint."""
        return self.plan.val_rows

    @property
    def test_rows(self) -> pd.DataFrame:
        """Every target image, and the sources' own test splits."""
        return self.plan.test_rows

    @property
    def split(self) -> dict[str, Any]:
        """The content of `split.json`."""
        return self.plan.split.as_dict()

    @property
    def skipped(self) -> Skipped:
        """For each reason, how many images of each domain are left out, with those that were lost while loading."""
        lost = Counter(self.rows["domain"][self.images.lost[: len(self.rows)].numpy()].tolist())
        unreadable = Counter(self.plan.skipped.get("unreadable", {})) + lost
        apart = self.rows["domain"][self.rows["split"] == APART].value_counts().to_dict()
        in_use = self.rows["domain"].unique().tolist()
        without_animal = {
            kind: {domain: count for domain, count in counts.items() if domain in in_use}
            for kind, counts in self.index.without_animal.items()
        }
        skipped = without_animal | self.plan.skipped | {"unreadable": dict(unreadable), "also_in_a_source": apart}
        return {reason: counts for reason, counts in skipped.items() if counts}

    def inputs(self, rows: pd.DataFrame) -> list[ImageInput]:
        """The images of any part of `rows` or of `index.table`, not yet opened. `views` turns each into pixels."""
        return self.index.inputs(rows)

    def train_dataloader(self) -> DataLoader[Any]:
        """Augmented source images."""
        return self._loaders().training(self.seed, self._epoch)

    def val_dataloader(self) -> DataLoader[Any] | list[DataLoader[Any]]:
        """The images of `val_rows`."""
        return self.loader(self.val_rows) if len(self.val_rows) else []

    def test_dataloader(self) -> DataLoader[Any] | list[DataLoader[Any]]:
        """The images of `test_rows`."""
        return self.loader(self.test_rows) if len(self.test_rows) else []

    def loader(self, rows: pd.DataFrame, needs: Needs | None = None) -> DataLoader[Any]:
        """The evaluation views of any part of `rows`, for the trainer's method or for these needs."""
        return self._loaders(needs).evaluation(rows.index.to_numpy())

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        """Augment a training batch, if that was left to the device."""
        if not (self.augment_on_device and self.trainer and self.trainer.training):
            return batch
        step = self.trainer.current_epoch, self.trainer.fit_loop.epoch_loop.batch_progress.current.ready
        seed = derive(self.seed, "augment", *step)
        return augment_training_batch(batch, self._views.jitter, self._views.augment, seed)

    def description(self) -> dict[str, Any]:
        """The class and arguments that give this data again, from any folder. The cache belongs to one machine."""
        paths = {name: self.hparams.get(name) for name in self.path_arguments} | {"root": self.root}
        absolute = {name: str(Path(path).expanduser().absolute()) for name, path in paths.items() if path}
        roles = {"sources": self.roles[0], "targets": self.roles[1]}
        return {"name": class_name(type(self)), "arguments": {**self.hparams, **absolute, **roles, "cache": None}}

    def state_dict(self) -> dict[str, Any]:
        """The split with its rows, how images are shown, how many epochs are done, and what has been learnt."""
        progress: Any = self.trainer and self.trainer.fit_loop.epoch_progress.current
        epoch = progress.processed if self.trainer else self._epoch
        return {
            "split": self.split,
            "epoch": epoch,
            "rows": self.plan.packed_rows,
            "rendering": self.task.rendering,
            "has_frames": bool(self.plan.source_rows["box"].str.contains("frame").any()),
            "trained": packed(self.rows["digest"][self.rows["split"] == "train"]),
            "inherited": packed(self.learnt),
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a checkpoint, with its split, if the source images are still its own."""
        self._epoch = state_dict["epoch"]
        if (self.rows["split"] == "train").any():
            self._follow(resumed_plan(self.plan, self._split_index(self.plan.settings), state_dict))
            self.learnt = unpacked(state_dict.get("inherited", ""))

    def start_after(self, learnt: frozenset[str]) -> None:
        """Plan for first weights that were trained on the files with these digests."""
        self.learnt = learnt
        for name in ("plan", "images"):
            vars(self).pop(name, None)

    def centre_crops(self, centred: bool) -> None:
        """Set whether random crops keep the image's centre in theirs."""
        if centred != self.views.centred:
            self._views = replace(self._views, centred=centred)
            self.views = replace(self.views, centred=centred)
            self.images = self._data_set()

    def _follow(self, plan: Plan) -> None:
        """Load the images of a plan that was made for a trained model."""
        prepare_cache(self._views.cache)
        self.plan = plan
        self.roles = plan.roles
        self.domain_names = plan.domain_names
        self.task = plan.task
        self.views = replace(self._views, rendering=plan.settings.rendering)
        self.images = self._data_set()

    def _data_set(self) -> Images:
        views = replace(self.views, jitter=0, augment=()) if self.augment_on_device else self.views
        return Images(self.index, self.plan, views, skip=self.unreadable == "skip")

    def _roles_to_score(self, task: Task, targets: list[str] | None, settings: PlanSettings) -> Roles:
        known = list(dict.fromkeys(task.sources + self._in_roles(self.domains or self.index.domains)))
        sources, targets = choose_roles(known, self._in_roles(self.index.domains), task.sources, targets)
        self._require(targets or settings.validation_domains or sources)
        return sources, targets

    def _in_roles(self, domains: Sequence[str]) -> list[str]:
        """Those that may be a source or a target."""
        return [name for name in domains if name not in self.validation_domains]

    def _require(self, domains: Sequence[str]) -> None:
        on_disk = self.index.domains
        for domain in domains:
            if domain not in on_disk:
                raise self.missing(domain)

    def _split_index(self, settings: PlanSettings) -> Index:
        if not settings.holdout:
            return self.index
        return with_holdout(self.index, settings.holdout, self.seed, self.domains or self.index.domains)

    def _plan_settings(self, rendering: Rendering | None = None) -> PlanSettings:
        is_published = self.domains or self.benchmark or self.holdout
        return PlanSettings(
            seed=self.seed,
            selection=self.selection,
            val_fraction=self.val_fraction,
            holdout=self.holdout,
            unseen_classes=self.unseen_classes,
            unreadable=self.unreadable,
            verify=self.verify,
            validation_domains=self.validation_domains if self.selection == "source_val" else (),
            published_counts=self.expected_counts,
            problems=self.problems,
            rendering=rendering or self._views.rendering,
            bursts=None if self.bursts == "auto" and is_published else self.bursts,
            learnt=self.learnt,
        )

    def _loaders(self, needs: Needs | None = None) -> Loaders:
        layout = self.batches, self.batch_size_per_domain, self.epoch_steps
        batching, trainer = Batching(self.batch_size, *layout, self.balance, self.images_per_class), self.trainer
        needs = needs or getattr(trainer and trainer.lightning_module, "needs", None) or Needs()
        devices, pin = (trainer.num_devices, trainer.strategy.root_device.type == "cuda") if trainer else (1, False)
        return Loaders(self.images, batching, needs, self.num_workers, devices, pin)
