"""What every method shares: the helpers for its step, and the training around that step."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import torch
from lightning.pytorch import Callback, LightningModule
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.optim.lr_scheduler import LambdaLR

from fgdg.backbones import Backbone, create_backbone, has_released_weights
from fgdg.backbones.norms import batch_norms
from fgdg.data import Batch, Needs, Task
from fgdg.errors import FgdgError, listing, require, setting
from fgdg.extensions import METHODS, Registry, class_name
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.files import plain
from fgdg.losses.metric import MetricLoss, MetricSettings
from fgdg.methods.base import batches
from fgdg.methods.base.averaging import WeightAverage
from fgdg.methods.base.fast_weights import Rate, gradients, stepped
from fgdg.methods.base.logged_settings import log_settings
from fgdg.methods.base.needs import check_backbone, check_data
from fgdg.methods.base.optimisers import Phase, Schedule, build_optimizer, phase_at, rate_curves, take_up_schedule
from fgdg.methods.base.ranges import require_within
from fgdg.methods.base.scoring import Scores, data_of
from fgdg.methods.base.swad import DenseAverage
from fgdg.methods.base.terms import Step, TermLog
from fgdg.methods.base.tuning import LORA_RATE, limit_training
from fgdg.model.model import Model
from fgdg.ops import ranks
from fgdg.ops.draws import seeded, uniform_on
from fgdg.seeds import derive, run_seed

log = logging.getLogger(__name__)

_PREDICTING = {"forward", "encode", "pool", "head_input", "outputs_of", "probabilities", "predict"}


class Method(Model, LightningModule):
    """A model that a Trainer can train. A subclass writes `step`.

    Args:
        task: The classes and the image size. The command line takes it from the data.
        backbone: `convnet`, a VMamba variant such as `vmamba_tiny_s2l5`, a timm name such as `resnet18.a1_in1k`,
            an open_clip or `hf-hub:` name, or your own module or its class path.
        pretrained: True, false or a weight file. By default, true for every backbone that has released weights.
        optimizer: `adam`, `adamw` or `sgd`.
        lr: The backbone's learning rate.
        head_lr_scale: All other layers learn this many times as fast.
        weight_decay: On every parameter.
        betas: Adam's.
        momentum: SGD's.
        schedule: `cosine` falls to 0 over the run, and `step` falls tenfold at each of `lr_drops`.
        lr_drops: Shares of the run.
        warmup: Share of the run over which the rate rises from 0. With `head_first`, only the backbone's, after that.
        activation_checkpointing: Save memory by running each stage again in the backward pass.
        plugin: Add FACT-DML's metric loss, with these settings, to the features that the method trains on.
        average_from: Score and save the mean of the weights of every step after this share of the run. `swad` averages
            the steps in the valley of the validation loss.
        head_first: Share of the run in which the backbone stays as it is and only the other layers learn.
        freeze_backbone: Keep the backbone as it is throughout.
        freeze_batch_norm: Keep the running statistics of the backbone's BatchNorm, and normalise by them in training.
            By default only MIRO does.
        seed: Decides every random choice. `fit` passes the run's.
        nesterov: Whether SGD's momentum is Nesterov's.
        fused_optimizer: Use torch's fused optimiser kernels where they apply.
        tf32: Let a GPU multiply float32 matrices in TensorFloat-32 in training. That is faster, and less exact.
        compile: Train the backbone through `torch.compile`.
        dropout: The share of the head's inputs that is dropped in training.
        tune: What of the backbone learns: `all`, `lora` for low-rank adapters on its linear layers, which take ten
            times `lr`, or a number of its last blocks.
        lora_rank: The rank of those adapters.
    """

    registry: ClassVar[Registry] = METHODS
    own_needs = Needs()
    """What a subclass asks of its data and backbone. `needs` adds what the metric loss asks."""
    freezes_batch_norm: ClassVar[bool] = False
    """What holds when `freeze_batch_norm` is not given."""
    total_steps = 1

    def __init_subclass__(cls, register: bool = True, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if register:  # A class that only serves other methods as their base says `register=False`.
            cls.registry.add(cls)

    def __init__(
        self,
        task: Task | dict[str, Any],
        backbone: str | nn.Module = "resnet18.a1_in1k",
        pretrained: bool | str | None = None,
        optimizer: Literal["adam", "adamw", "sgd"] = "adam",
        lr: float = 1e-4,
        head_lr_scale: float = 1.0,
        weight_decay: float = 0.0,
        betas: tuple[float, float] = (0.9, 0.999),
        momentum: float = 0.9,
        schedule: Schedule = "constant",
        lr_drops: tuple[float, ...] = (0.8,),
        warmup: float = 0.0,
        activation_checkpointing: bool = False,
        plugin: MetricSettings | None = None,
        average_from: float | Literal["swad"] | None = None,
        head_first: float = 0.0,
        freeze_backbone: bool = False,
        freeze_batch_norm: bool | None = None,
        seed: int | None = None,
        nesterov: bool = True,
        fused_optimizer: bool = True,
        tf32: bool = False,
        compile: bool = False,
        dropout: float = 0.0,
        tune: Literal["all", "lora"] | int = "all",
        lora_rank: int = 8,
    ) -> None:
        task = task if isinstance(task, Task) else Task(**task)
        weights = has_released_weights(backbone) if pretrained is None else plain(pretrained)
        encoder = create_backbone(backbone, weights, task.image_size)
        super().__init__(task if task.sources else replace(task, sources=["source"]), encoder, type(self).__name__)
        self.save_hyperparameters(ignore=["seed", "backbone"], logger=False)
        self.hparams.update(plain(self.hparams), backbone=encoder.name)
        self.check_ranges(lr="(0, inf)", head_lr_scale="[0, inf)", weight_decay="[0, inf)")
        shares = "betas", "momentum", "warmup", "lr_drops", "head_first", "dropout"
        self.check_ranges(**dict.fromkeys(shares, "[0, 1)"))
        if average_from != "swad":
            self.check_ranges(average_from="[0, 1)")

        self.seed = run_seed(seed)
        self.pretrained = weights
        self.backbone.recompute = activation_checkpointing
        limit_training(self.backbone, tune, lora_rank, freeze_backbone, task.image_size)
        self._complete_head()
        self.generator = torch.Generator()
        """For a method's own random draws. It is seeded afresh for each batch, alike on every rank."""
        self.make_batch = batches.BatchMaker(self.method_name)
        self.term_log = TermLog()
        self._as_built = self._classifier_layers()
        self._fast_depth = 0
        self._scaler: Any = None

    @classmethod
    def for_weights(cls, **arguments: Any) -> Self:
        """Build it for weights that the caller then loads. Nothing is downloaded, and it counts as pretrained."""
        unloaded: dict[str, Any] = arguments | {"pretrained": False}
        model = cls(**unloaded)
        model.pretrained, model.hparams["pretrained"] = True, plain(arguments.get("pretrained"))
        return model

    @classmethod
    def restored(cls, checkpoint: Checkpoint, backbone: Backbone) -> Self:
        """Build it for a checkpoint's weights. `Method` itself stands in for a user's class that is not imported."""
        stored = checkpoint.method["arguments"]
        arguments = {} if cls is Method else stored
        model = cls.for_weights(**arguments | {"task": checkpoint.task, "backbone": backbone, "seed": checkpoint.seed})
        model.hparams.update(stored)
        return model

    # What a subclass writes.

    def step(self, batch: Batch) -> Step:
        """The loss terms for one batch."""
        raise NotImplementedError

    def before_step(self) -> None:
        """Runs once before each step, however many batches it accumulates."""

    def after_step(self, done: int) -> None:
        """Update whatever trails the weights, now that the optimiser has taken `done` steps."""

    def phases(self) -> dict[str, Phase]:
        """The stretches of the run by name, in order. The first starts at 0."""
        return {"training": Phase(0)}

    def on_phase_start(self, name: str) -> None:
        """Runs before the first step of a phase."""

    def lr_scale(self, name: str) -> float:
        """The multiple of `lr` at which the layers in the attribute of that name learn."""
        if name != "backbone":
            return self.hparams["head_lr_scale"]
        return LORA_RATE if self.hparams["tune"] == "lora" else 1

    # What it may use.

    @property
    def progress(self) -> float:
        """The share of the optimiser's steps that is done."""
        return self.global_step / self.total_steps

    @property
    def backbone_frozen(self) -> bool:
        """Whether the next step leaves the backbone as it is."""
        return self.hparams["freeze_backbone"] or self.progress < self.hparams["head_first"]

    @property
    def statistics_frozen(self) -> bool:
        """Whether the backbone's BatchNorm uses its running statistics in the next step."""
        asked = self.hparams["freeze_batch_norm"]
        return self.backbone_frozen or (self.freezes_batch_norm if asked is None else asked)

    @property
    def current_phase(self) -> str:
        """The name of the phase that the next step belongs to."""
        return phase_at(self.phases(), self.progress)

    @property
    def needs(self) -> Needs:
        """What the method, with its metric loss if it has one, asks of its data and backbone."""
        least = 1 if self.metric is None else 2
        return replace(self.own_needs, images_per_class=max(self.own_needs.images_per_class, least))

    def set_head_width(self, width: int) -> None:
        """Build the head, and the plug-in if there is one, for features of this width, as a neck may give them."""
        self.head = nn.Linear(width, len(self.task.classes))
        self._complete_head()

    def build_metric(self, settings: MetricSettings | dict[str, Any], flag: str) -> MetricLoss:
        """The metric loss for this backbone and task. Configs and checkpoints hold its settings as a dict."""
        require(settings is not None, flag, "null", "a group of settings")
        settings = MetricSettings(**plain(settings))
        settings.check(flag)
        metric = MetricLoss(settings, self.head.in_features, len(self.task.classes))
        self.keep_from_ddp(*(name for name, _ in metric.named_buffers("metric")))
        return metric

    def keep_from_ddp(self, *buffers: str) -> None:
        """Name large buffers that every rank computes alike, so that DDP does not send them before each step."""
        self._ddp_params_and_buffers_to_ignore = [*getattr(self, "_ddp_params_and_buffers_to_ignore", ()), *buffers]

    def check_ranges(self, **intervals: str) -> None:
        """Refuse arguments outside their intervals, as in `check_ranges(weight="[0, inf)", share="(0, 1]")`."""
        for name, interval in intervals.items():
            require_within(f"model.{name}", self.hparams[name], interval)

    def checked_stages(self, stages: Sequence[int], flag: str) -> list[int]:
        """`stages`, counted from 1 and in order, if the backbone has them."""
        check_backbone(type(self).__name__, Needs(stages=True), self.backbone, True)
        count = len(self.backbone.widths)
        known = bool(stages) and set(stages) <= set(range(1, count + 1))
        require(known, flag, list(stages), f"a list of one or more stages from 1 to {count}")
        return sorted(set(stages))

    def uniform(self, *shape: int) -> Tensor:
        """Draws from [0, 1), a row an image. They are this rank's rows of one draw for the global batch."""
        return ranks.own_rows(uniform_on(self.device, (shape[0] * ranks.world_size(), *shape[1:]), self.generator))

    def by_domain(self, batch: Batch) -> list[Batch]:
        """A batch for each source that is present, in order. Under DDP, all ranks get the same sources."""
        return batches.by_domain(batch, len(self.task.sources))

    def episode(self, batch: Batch, held_out: int = 1) -> batches.Episode:
        """Draw up to `held_out` of the batch's domains as meta-test. With one domain, its halves stand in for two."""
        return batches.split_episode(self.by_domain(batch), held_out, self.generator)

    def input_gradient(self, loss: Tensor, inputs: Tensor) -> Tensor:
        """The detached gradient with respect to images or features, as of the mean loss of the global batch.

        The loss keeps its graph. Entries that overflow in float16 are 0.
        """
        (gradient,) = gradients(loss, [inputs], self._scaler, retain_graph=True)
        return torch.zeros_like(inputs) if gradient is None else gradient.nan_to_num(0, 0, 0) / ranks.world_size()

    @contextmanager
    def fast_weights(
        self, loss: Tensor, lr: Rate, layers: Sequence[nn.Module] = (), second_order: bool = False, decay: float = 0
    ) -> Iterator[Tensor]:
        """Inside the block the layers compute with θ − lr · ∇loss, and gradients flow back to θ. Blocks may nest.

        The gradient is that of the global batch. The block gives the loss back: use that one as a term, since without
        `layers` and `second_order` the graph of the first is freed.

        Args:
            loss: A scalar, computed at θ.
            lr: A number, or a function from the list of gradients to one rate or to a list of tensors.
            layers: Those that move. By default, all that the loss trains.
            second_order: Also differentiate the step. If the backbone moves, declare `Needs(second_order=True)`.
            decay: This multiple of θ is added to the gradient of the inner step.
        """
        moving = nn.ModuleList(layers) if layers else self
        if second_order and not self.needs.second_order and set(moving.modules()) & set(self.backbone.modules()):
            raise FgdgError(
                f"{type(self).__name__} takes second-order gradients through the backbone, and does not say so",
                "set `own_needs = Needs(second_order=True)`",
            )
        with stepped(moving, loss, lr, second_order, second_order or bool(layers), self._scaler, decay) as inner:
            self._fast_depth += 1
            try:
                yield inner
            finally:
                self._fast_depth -= 1

    # Training. Lightning's `global_step` counts one for each whole step of any method.

    def check_needs(self) -> None:
        """Say why the method cannot be trained on its task and backbone, if it cannot."""
        check_data(type(self).__name__, self.needs, self.task)
        check_backbone(type(self).__name__, self.needs, self.backbone, bool(self.pretrained))

    def on_fit_start(self) -> None:
        """Check the needs."""
        self.check_needs()
        if self.needs.erm_on_one_domain and len(self.task.sources) == 1 and not self.task.adapted_to:
            log.warning("%s compares source domains, so on one source it is the same as ERM", type(self).__name__)
        freezes = self.hparams["freeze_backbone"] or self.hparams["head_first"] or self.hparams["tune"] != "all"
        if freezes and not self.pretrained:
            log.warning("the frozen backbone has random weights")
        if self.hparams["compile"]:
            self.backbone.compile()

    def configure_callbacks(self) -> list[Callback]:
        """What scores the method, and the weight average if there is one."""
        start = self.hparams["average_from"]
        average = [] if start is None else [DenseAverage() if start == "swad" else WeightAverage(start)]
        return [Scores.of(self.trainer), *average]

    def averaged_weights(self) -> list[Tensor]:
        """What the weight average covers: the trained parameters, and BatchNorm's statistics."""
        statistics = [buffer for norm in batch_norms(self) for buffer in norm.buffers() if buffer.is_floating_point()]
        return [*(parameter for parameter in self.parameters() if parameter.requires_grad), *statistics]

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        """One optimiser for every trainable layer, on a schedule that follows its steps."""
        if self.trainer.estimated_stepping_batches in (-1, float("inf")):
            raise FgdgError(
                "schedules and ramps need to know when the run ends", f"set {setting('trainer.max_epochs')}"
            )
        self.total_steps = max(1, int(self.trainer.estimated_stepping_batches))
        self._scaler = getattr(self.trainer.precision_plugin, "scaler", None)
        # Fused optimisers unscale float16 gradients themselves, after Lightning would clip them.
        fused = self.hparams["fused_optimizer"] and self.device.type in ("cpu", "cuda") and self._scaler is None
        optimizer, curves = self._optimiser_and_curves(fused)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": LambdaLR(optimizer, curves), "interval": "step"}}

    def on_train_start(self) -> None:
        """Tell the loggers what is trained. A fresh optimiser takes up the schedule where the run stands."""
        log_settings(self.trainer.loggers, self.description(), data_of(self.trainer), self.seed, self.trainer)
        for name, phase in self.phases().items():
            if phase.start >= 1:
                late = type(self).__name__, name, round(phase.start * self.total_steps), self.total_steps
                log.warning("%s's phase `%s` would start after %d steps, and the run has only %d", *late)
        if not any(optimiser.state for optimiser in self._optimisers.values()):
            for config in self.trainer.lr_scheduler_configs:
                take_up_schedule(config.scheduler, self.global_step)

    def train(self, mode: bool = True) -> Self:
        """Set the mode of every layer that is not frozen."""
        super().train(mode)
        if self.backbone_frozen:
            self.backbone.eval()
        elif self.statistics_frozen:
            for norm in batch_norms(self.backbone):
                norm.eval()
        return self

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        """Lightning never calls `train`, and the head's time alone ends during the run."""
        if self.statistics_frozen or self.hparams["head_first"]:
            self.train()

    def whole_step(self, batch: Batch) -> Step:
        """`step`, with the terms and figures of the metric loss if there is one."""
        return self._with_metric(self.step(batch))

    def training_step(self, batch: Any, batch_index: int) -> Tensor:
        """Sum and log the terms of `whole_step`."""
        batch = self.make_batch(batch, self.task, self.needs)
        self._begin(batch_index)
        with self._seeded(batch_index), self._kernels():
            step = self.whole_step(batch)
        last = self._completes_step(batch_index)
        return self.term_log.add(self.trainer, step.terms, step.stats, len(batch.ids), last)

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        """Go back with the kernels of the forward pass, which activation checkpointing runs again."""
        with self._kernels():
            super().backward(loss, *args, **kwargs)

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        """Drop the backbone's gradients while the head learns alone. DDP insists that they are computed."""
        if self.backbone_frozen:
            self.backbone.zero_grad()

    def configure_gradient_clipping(
        self, optimizer: torch.optim.Optimizer, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        """Clip as the trainer says, or else as the metric loss does. Lightning would refuse a fused optimiser."""
        if gradient_clip_val is None and self.metric is not None:
            gradient_clip_val, gradient_clip_algorithm = self.metric.settings.clip, "norm"
        if gradient_clip_val:
            clip = nn.utils.clip_grad_value_ if gradient_clip_algorithm == "value" else nn.utils.clip_grad_norm_
            clip([weight for group in optimizer.param_groups for weight in group["params"]], gradient_clip_val)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        """Lightning calls this once for all the batches whose gradients are accumulated."""
        done = self.global_step + 1
        super().optimizer_step(*args, **kwargs)
        self.after_step(done)

    def on_train_epoch_end(self) -> None:
        """Log the epoch's means. Weights that a broken term has reached end no epoch."""
        self.term_log.check()
        self.log_dict(self.term_log.epoch_means(self.trainer))
        self.term_log.begin_epoch()

    def on_train_end(self) -> None:
        """Let the metric loss report."""
        if self.metric is not None:
            self.metric.report_leak(self.trainer.callback_metrics)

    # Scoring and saving.

    def on_validation_start(self) -> None:
        """Weights that a broken term has reached are never scored."""
        self.term_log.check()

    def validation_step(self, batch: Any, batch_index: int, dataloader_idx: int = 0) -> dict[str, Any]:
        """The features. They are float32 at any training precision, so that a score belongs to the weights."""
        batch = self.make_batch(batch, self.task)
        with torch.autocast(self.device.type, enabled=False):
            return {"features": self.outputs_of(batch.images), "batch": batch}

    def test_step(self, batch: Any, batch_index: int, dataloader_idx: int = 0) -> dict[str, Any]:
        """The features."""
        return self.validation_step(batch, batch_index)

    def predict_step(self, batch: Any, *_: Any, **__: Any) -> Tensor:
        """The logits of images (B, 3, H, W) in [0, 1], or of a batch that begins with them."""
        return self(batch if isinstance(batch, Tensor) else batch[0])

    def description(self) -> dict[str, Any]:
        """The class and arguments that build this method again."""
        arguments = {name: value for name, value in self.hparams.items() if name != "task"}
        return {"name": class_name(type(self)), "arguments": arguments}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Add all that is needed to use the checkpoint alone. Weights that a broken term has reached are refused."""
        self.term_log.check()
        data = data_of(self.trainer)
        val = Scores.of(self.trainer).latest.val
        described = None if data is None else data.description()
        self.put_into(Checkpoint.begin(self.description(), self.seed, described, val, checkpoint))

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Refuse weights whose logits stand for other classes. A checkpoint without an optimiser gets a fresh one."""
        for key in ("optimizer_states", "lr_schedulers"):
            checkpoint.setdefault(key, [])
        saved = Checkpoint.upgraded(checkpoint)
        if saved.task["classes"] != self.task.classes:
            changed = sorted(set(saved.task["classes"]) ^ set(self.task.classes)) or ["their order"]
            raise FgdgError(
                f"the classes have changed since the checkpoint was saved: {listing(changed)}",
                f"use the data it was trained on, or start a new run from its weights with {setting('init_from')}",
            )
        self.set_look(saved.record["look"])
        self.temperature = saved.record["temperature"]
        self.pretrained = self.pretrained or True

    @property
    def is_plain(self) -> bool:
        """Whether it predicts by the backbone and the head alone, as they were built here."""
        own = [cls for cls in type(self).__mro__ if cls not in Method.__mro__]
        inherits = all(_PREDICTING.isdisjoint(vars(cls)) for cls in own)
        return inherits and self._ends_linearly and self._classifier_layers() == self._as_built

    @property
    def depends_on_batch(self) -> bool:
        """Whether an image's feature depends on other images, as with ARM."""
        return self.own_needs.batches == "one_domain"

    def _complete_head(self) -> None:
        if self.hparams["dropout"]:
            self.head.register_forward_pre_hook(partial(_drop_inputs, self.hparams["dropout"]))
        plugin = self.hparams["plugin"]
        self.metric = None if plugin is None else self.build_metric(plugin, "model.plugin")

    def _with_metric(self, step: Step) -> Step:
        if self.metric is None:
            return step
        terms, figures = self.metric(step.pooled, step.fine, step.ids, self.progress, self.generator)
        return step._replace(terms=step.terms | terms, stats={**step.stats, **figures})

    def _begin(self, batch_index: int) -> None:
        if batch_index % self.trainer.accumulate_grad_batches:
            return
        with seeded(derive(self.seed, "before step", self.global_step), self.device):
            for name, phase in self.phases().items():
                if (self.global_step - 1) / self.total_steps < phase.start <= self.progress:
                    for optimiser in self._optimisers.values() if phase.fresh_optimiser else ():
                        optimiser.state.clear()
                    self.on_phase_start(name)
            self.before_step()

    def _completes_step(self, batch_index: int) -> bool:
        trainer, count = self.trainer, batch_index + 1
        last = count == trainer.num_training_batches or trainer.is_last_batch
        return last or count % trainer.accumulate_grad_batches == 0

    @contextmanager
    def _seeded(self, *place: int) -> Iterator[None]:
        self.generator.manual_seed(derive(self.seed, "method", self.current_epoch, *place))
        with seeded(derive(self.seed, "dropout", self.current_epoch, *place, ranks.rank()), self.device):
            yield

    @contextmanager
    def _kernels(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.own_needs.second_order:  # The fused attention kernels can be differentiated only once.
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            if self.hparams["tf32"]:
                stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
                torch.set_float32_matmul_precision("high")
            yield

    def _optimiser_and_curves(self, fused: bool) -> tuple[torch.optim.Optimizer, list[Any]]:
        optimizer = build_optimizer(self.named_parameters(), self.lr_scale, self.hparams, fused)
        return optimizer, rate_curves(optimizer, self.hparams, self.phases(), self.total_steps)

    @property
    def _optimisers(self) -> dict[str, torch.optim.Optimizer]:
        return {"all": self.trainer.optimizers[0]}

    def _classifier_layers(self) -> list[object]:
        """The layers with their numbers of hooks, and those settings of the backbone that no weight shows."""
        layers = *self.backbone.modules(), *self.head.modules()
        hooks = [(layer, len(layer._forward_hooks) + len(layer._forward_pre_hooks)) for layer in layers]
        return [*hooks, *(layer.extra_repr() for layer in self.backbone.modules())]


def _drop_inputs(share: float, head: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return nn.functional.dropout(inputs[0], share, head.training)
