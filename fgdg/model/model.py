"""The model: all that predicting, assessing, adapting and exporting know."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal

import pandas as pd
import torch
from torch import Tensor, nn

from fgdg.backbones.base import Backbone, Edit, Features
from fgdg.backbones.precision import Precision, in_precision, layers_for_int16, usable_precision
from fgdg.errors import require
from fgdg.evaluation.bursts import Bursts
from fgdg.evaluation.outputs import Head, Outputs
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.files import plain
from fgdg.formats.reference import Reference
from fgdg.images.observations import observe
from fgdg.images.task import Task
from fgdg.images.views import Views
from fgdg.model.passes import Embedded, evaluating, images_at_once, pass_over
from fgdg.model.pile import Guesses, Pile
from fgdg.model.sharing import Work, can_share, shared_pass
from fgdg.model.stored_features import StoredFeatures, model_key


def check_max_error(max_error: float) -> None:
    """Refuse a share of errors that is none."""
    require(0 < max_error < 1, "max_error", max_error, "between 0 and 1, as in 0.05 for one answer in twenty")


class Model(nn.Module):
    """A backbone and a linear head. Calling it turns RGB images (B, 3, H, W) in [0, 1] into logits (B, classes).

    Args:
        task: The classes, in the order of the logits, and how images are shown.
        backbone: It turns images into features.
        name: That of the method which made it.
    """

    neck: ClassVar[str | None] = None
    """The name of the layers between the backbone and the head, if `pool` uses any."""
    context_images: Tensor | None = None
    """(N, 3, H, W) inside `in_context`. A method that adapts to a context falls back on the images it is given."""

    def __init__(self, task: Task, backbone: Backbone, name: str) -> None:
        super().__init__()
        self.task = task
        self.method_name = name
        self.backbone = backbone
        self.head = nn.Linear(backbone.num_features, len(task.classes))
        self.feature_length: float | None = None
        """If set, each feature is scaled to this length, so that the head compares directions, as CLIP does."""
        self.asked_precision: Precision | Literal["fastest"] = "float32"
        self.temperature: float | None = None
        """What calibrates the logits. None unless these weights were validated on source images."""
        self.reference: Reference | None = None
        """A sample of the sources under these weights, which new images are compared with."""
        self.learnt = ""
        """The packed digests of the files whose labels it has learnt, which therefore cannot measure it."""
        self.checkpoint_file: Path | None = None
        """The file that it was loaded from."""
        self.devices: Sequence[torch.device] = ()
        """If several, those among which `embed` shares a long pass. The model's own comes first."""

    def encode(self, images: Tensor, edit: Edit | None = None) -> Features:
        """The last stage's output for images (B, 3, H, W) in [0, 1], as the model predicts from it."""
        return self.backbone.encode(images, edit)

    def pool(self, features: Features) -> Tensor:
        """What the head reads (B, num_features), from the last stage's output."""
        pooled = self.backbone.pool_look(features)
        return pooled if self.feature_length is None else self.feature_length * nn.functional.normalize(pooled)

    def head_input(self, images: Tensor) -> Tensor:
        """Turn RGB images (B, 3, H, W) in [0, 1] into what the head reads (B, num_features)."""
        return self.pool(self.encode(images))

    def forward(self, images: Tensor) -> Tensor:
        """Turn RGB images (B, 3, H, W) in [0, 1] into logits (B, classes)."""
        return self.head(self.head_input(images))

    def probabilities(self, images: Tensor) -> Tensor:
        """Turn RGB images (B, 3, H, W) in [0, 1] into calibrated probabilities (B, classes), on the CPU."""
        with evaluating(self):
            return (self(images.to(self.device)).cpu().double() / (self.temperature or 1)).softmax(1)

    def predict(self, paths: Any, *, top_k: int = 5, batch_size: int = 32, max_error: float = 0.05) -> pd.DataFrame:
        """Label images: a row for each, with the columns of `fgdg predict`.

        Args:
            paths: A file, a folder to search, a PIL image or an array (H, W, 3), or a list of those.
            top_k: How many of the likeliest classes to list.
            batch_size: Images that go through the model at once.
            max_error: The share of the `sure` answers that may be wrong.
        """
        require(top_k >= 1, "top_k", top_k, "at least 1")
        check_max_error(max_error)
        guesses = self.guesses(self.pile(observe(paths), batch_size=batch_size), max_error)
        return guesses.table(top_k, guesses.thresholds(guesses.pile.shown, None))

    @contextmanager
    def in_context(self, images: Tensor) -> Iterator[None]:
        """Predict in the light of unlabelled images (N, 3, H, W) of the same domain. Only methods like ARM use them."""
        before = self.context_images
        self.context_images = images.to(self.device)
        try:
            yield
        finally:
            self.context_images = before

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return self.backbone.mean.device

    @property
    def look(self) -> float:
        """The central share of each side whose features the head reads. 1 is the whole image."""
        return self.backbone.look

    def set_look(self, look: float) -> None:
        """Have the head read that share. The parts of a joined backbone, and a method's copies of it, follow."""
        for layer in self.modules():
            if isinstance(layer, Backbone):
                layer.look = look

    @property
    def pass_precision(self) -> Precision:
        """That in which `embed` runs the backbone: what was asked for if this device has it, and otherwise float32."""
        precision = usable_precision(self.asked_precision, self.device)
        return "float32" if precision == "int16" and not layers_for_int16(self.backbone) else precision

    @property
    def is_plain(self) -> bool:
        """Whether this class, with a backbone built by name, would predict just as the model does."""
        return True

    @property
    def depends_on_batch(self) -> bool:
        """Whether an image's feature depends on other images, as with ARM."""
        return False

    @property
    def linear_head(self) -> Head | None:
        """A copy of the head. None if a subclass makes its logits otherwise than linearly from `head_input`."""
        if not self._ends_linearly:
            return None
        return Head(*(values.detach().to("cpu", torch.float32, copy=True) for values in self.head.parameters()))

    def set_head(self, head: Head) -> None:
        """Take a head, which may have more classes than the last."""
        self.head.weight = nn.Parameter(head.weight.to(self.device).contiguous())
        self.head.bias = nn.Parameter(head.bias.to(self.device))
        self.head.out_features = len(head.bias)

    def outputs_of(self, images: Tensor) -> Tensor:
        """What `Outputs` keeps of some images: their features, or without a `linear_head` their logits."""
        return (self.head_input(images) if self._ends_linearly else self(images)).float()

    def embed(
        self,
        images: Sequence[Any],
        batch_size: int = 32,
        views: Views | None = None,
        seed: int | None = None,
        store: bool = True,
        looks: Sequence[float] = (),
    ) -> Embedded:
        """`outputs_of` each image. A file's comes from the feature cache if it is there. The model is left as it was.

        Args:
            images: Paths, PIL images, arrays, or a data module's inputs.
            batch_size: The most images that go through the model at once.
            views: By default those of the model's task.
            seed: If given, each image gets a random training view in place of the evaluation view.
            store: Whether to put new features into the cache. Not if they will hardly be wanted again.
            looks: If given, a row holds the backbone's feature for each of these, side by side. They share one pass.
        """
        require(batch_size >= 1, "batch_size", batch_size, "at least 1")
        views = views or Views.for_task(self.task)
        key = partial(self._key, views, seed)
        stored = StoredFeatures(images, views, seed, key, store, looks or [self.look], self.pass_precision == "int16")
        if can_share(self.devices, stored):
            return shared_pass(Work(self, batch_size, views, looks), self._width(looks), stored)
        return self.embed_here(images, batch_size, views, looks, stored)

    def embed_here(
        self, images: Sequence[Any], batch_size: int, views: Views, looks: Sequence[float], stored: StoredFeatures
    ) -> Embedded:
        """`embed`, in this process alone."""
        at_once = batch_size if self.depends_on_batch else images_at_once(self.device, views.size, batch_size)

        def features_of(batch: Tensor) -> Tensor:
            parts = (part.to(self.device) for part in batch.split(at_once))
            if looks:
                return torch.cat([self.backbone.at_looks(part, looks) for part in parts]).flatten(1)
            return torch.cat([self.outputs_of(part) for part in parts])

        with evaluating(self), in_precision(self.backbone, self.pass_precision):
            return pass_over(images, views, features_of, self._width(looks), batch_size, stored)

    def run(
        self, images: Sequence[Any], batch_size: int = 32, rows: pd.DataFrame | None = None, store: bool = True
    ) -> tuple[Outputs, dict[int, str]]:
        """The outputs for the images that can be read, and for the place of each other one the reason.

        `rows` has a row for each image. The outputs keep those of the readable ones, with their place under `input`.
        """
        embedded = self.embed(images, batch_size, store=store)
        rows = pd.DataFrame(index=range(len(images))) if rows is None else rows
        readable = rows.assign(input=range(len(images))).loc[embedded.readable].reset_index(drop=True)
        return Outputs(readable, embedded.features, self.linear_head), embedded.problems

    def pile(self, observations: pd.DataFrame, bursts: Bursts = "auto", batch_size: int = 32) -> Pile:
        """Embed what `observe` has found, and find its bursts."""
        outputs, problems = self.run(observations["input"].dropna().tolist(), batch_size)
        return Pile.gather(observations, outputs, problems, bursts)

    def guesses(
        self, pile: Pile, max_error: float, task: Task | None = None, excluded: Tensor | None = None
    ) -> Guesses:
        """What it makes of a pile. `task` may hold other groups, and `excluded` (classes) cannot occur there."""
        temperature = self.temperature or 1
        return Guesses(pile, self.linear_head, task or self.task, temperature, self.reference, max_error, excluded)

    def put_into(self, checkpoint: Checkpoint) -> Checkpoint:
        """Put the model into a checkpoint, beside what that says of its training. `load_model` is the reverse."""
        checkpoint.hold_model(
            self.state_dict(),
            task=plain(self.task),
            blueprint=self.backbone.blueprint,
            plain_classifier=self.is_plain,
            look=self.look,
            feature_length=self.feature_length,
            precision=self.asked_precision,
            temperature=self.temperature,
            reference=self.reference,
        )
        return checkpoint

    def bare(self) -> "Model":
        """A model that gives the same features from the same layers, and holds nothing of training if it can."""
        if not self.is_plain:
            return self
        with torch.random.fork_rng(devices=[]):
            model = Model(self.task, self.backbone, self.method_name)
        model.head = self.head
        model.feature_length = self.feature_length
        model.asked_precision = self.asked_precision
        model.devices = self.devices
        return model

    def _width(self, looks: Sequence[float]) -> int:
        return (self.head.in_features if self._ends_linearly else len(self.task.classes)) * max(1, len(looks))

    @property
    def _ends_linearly(self) -> bool:
        return type(self).forward is Model.forward and type(self.head) is nn.Linear and self.head.bias is not None

    def _key(self, views: Views, seed: int | None) -> bytes | None:
        """A method in training and the plain model that it becomes have one key, and so share their features."""
        if self.depends_on_batch:
            return None
        if seed is None:  # Augmentations do not touch the evaluation view.
            views = Views(views.size, views.test_crop, rendering=views.rendering)
        layers: dict[str, nn.Module] = {"backbone": self.backbone}
        if not self.is_plain:
            layers = {name: part for name, part in self.named_children() if name != "head" or not self._ends_linearly}
        code = Model if self.is_plain else type(self)
        precision = "float32" if self.pass_precision == "int16" else self.pass_precision  # See `StoredFeatures`.
        return model_key(code, layers, views, (seed, self.backbone.name, self.feature_length, precision))
