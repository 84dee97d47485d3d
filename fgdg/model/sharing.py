"""A pass over images that several ranks share.

Rank 0 keeps the cache and the result. It cuts what the cache lacks into shares of whole batches, and each rank, itself
included, takes the next one whenever it is free. What another rank fails at is put back, so none of them is needed.
"""

import logging
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from fgdg.images.inputs import ImageInput
from fgdg.images.pictures import file_of
from fgdg.images.reading import UnreadableImage, warn_of
from fgdg.images.rendering import Notes
from fgdg.images.views import Views
from fgdg.launchers import launch
from fgdg.model import helpers
from fgdg.model.links import Link, packed, unpacked
from fgdg.model.passes import Embedded, without_unreadable
from fgdg.model.stored_features import StoredFeatures
from fgdg.progress import progress, without_progress

log = logging.getLogger(__name__)

WORTH_STARTING = 30
"""The seconds that must be left of a pass for more ranks to be started."""
_MOST_BATCHES = 4
"""In a share."""


class Answer(NamedTuple):
    """What a rank makes of a share."""

    embedded: Embedded
    washed_out: dict[Path, Notes]


@dataclass
class Work:
    """What is to be done to each image: a `Model`, and the arguments of its `embed_here`."""

    model: Any
    batch_size: int
    views: Views
    looks: Sequence[float]

    def __post_init__(self) -> None:
        self.devices = list(self.model.devices or [self.model.device])
        self.precision = self.model.pass_precision

    def move_to(self, place: int) -> None:
        """Get ready on the device of the rank with that number on its machine."""
        self.model.to(self.devices[place % len(self.devices)])
        if self.model.pass_precision != self.precision:
            raise RuntimeError(f"its device lacks {self.precision}")

    def embed(self, images: Sequence[ImageInput], seeds: list[int] | None) -> Answer:
        """One share, without the cache."""
        with without_progress():
            embedded = self.model.embed_here(images, self.batch_size, self.views, self.looks, _Unstored(seeds))
        noted = self.views.rendering.washed_out
        return Answer(embedded, {file: noted[file] for file in map(file_of, images) if file in noted})


def can_share(devices: Sequence[torch.device], stored: StoredFeatures) -> bool:
    """Whether there may be other ranks, and they can do this pass.

    They can do what the cache can hold: files, and a model without a user's code, which would have to be run there.
    """
    may_start = len(devices) > 1 and dist.is_available() and not dist.is_initialized() and launch() is None
    return bool(helpers.launched or may_start) and stored.model_key is not None and all(map(file_of, stored.images))


def shared_pass(work: Work, width: int, stored: StoredFeatures) -> Embedded:
    """What `work.model.embed_here` gives for the images of `stored`."""
    features = torch.empty(len(stored.images), width)
    problems: dict[int, str] = {}
    missing = stored.read_into(features)
    with progress("embedding", len(missing)) as advance, _Shares(work, stored, missing) as shares:
        for places, embedded in shares.done():
            problems |= {places[index]: problem for index, problem in embedded.problems.items()}
            done = [place for place in places if place not in problems]
            features[done] = embedded.features
            stored.write(done, features)
            advance(len(places))
    return without_unreadable(features, problems)


def cut(places: list[int], batch_size: int, ranks: int) -> Iterator[list[int]]:
    """Shares of whole batches. The last ones are small, so that the ranks end together."""
    start = 0
    while start < len(places):
        batches = (len(places) - start) // (4 * ranks * batch_size)
        end = start + batch_size * min(max(1, batches), _MOST_BATCHES)
        yield places[start:end]
        start = end


class _Shares(ExitStack):
    """Rank 0's side of a pass. One thread for each other rank hands it shares, and queues its answers."""

    def __init__(self, work: Work, stored: StoredFeatures, missing: list[int]) -> None:
        super().__init__()
        self.work = work
        self.stored = stored
        self.left = len(missing)
        """The images that rank 0 still waits for."""
        self.waiting = deque(cut(missing, work.batch_size, max(1 + len(helpers.launched), len(work.devices))))
        self.answers: SimpleQueue[tuple[list[int], Answer] | None] = SimpleQueue()
        """None says that a share has been put back."""
        self.threads: list[Thread] = []
        self.callback(self._wait_for_threads)

    def __exit__(self, *error: Any) -> bool | None:
        self.left = 0
        return super().__exit__(*error)

    def done(self) -> Iterator[tuple[list[int], Embedded]]:
        """The places of each share with its result, in any order."""
        alone = not helpers.launched
        if helpers.launched and len(self.waiting) > 1:
            self._engage(helpers.launched.copy())
        warmed_up = False
        while self.left:
            places = self._take() if self.answers.empty() else None
            if places is None:
                found = self.answers.get()
                if found is None:
                    continue
                places, answer = found
                self._repeat_warnings(answer)
            else:
                began = time.monotonic()
                answer = self.work.embed(*self._inputs(places))
                seconds_left = (time.monotonic() - began) * (self.left / len(places) - 1)
                if alone and warmed_up and seconds_left > WORTH_STARTING:
                    alone = False
                    self._start_ranks()
                warmed_up = True
            self.left -= len(places)
            yield places, answer.embedded

    def _start_ranks(self) -> None:
        self._engage(self.enter_context(helpers.children(len(self.work.devices) - 1)))

    def _engage(self, ranks: Sequence[Link | helpers.Child]) -> None:
        try:
            message = packed(replace(self.work, model=self.work.model.bare()))
        except Exception as error:  # Some of timm's models cannot be pickled.
            log.warning("the model cannot be sent to the other ranks (%s)", helpers.first_line(error))
            return
        log.info("sharing %d images among %d ranks", self.left, 1 + len(ranks))
        for other in ranks:
            self.threads.append(Thread(target=self._feed, args=(other, message)))
            self.threads[-1].start()

    def _feed(self, other: Link | helpers.Child, message: Tensor) -> None:
        places = None
        try:
            link = other if isinstance(other, Link) else other.link()
            _ask(link, message)
            for places in iter(self._take, None):
                images, seeds = self._inputs(places)
                answer = _ask(link, packed((images, seeds)))
                self._confirm_problems(images, answer)
                self.answers.put((places, answer))
        except Exception as error:
            if self.left:
                cause = helpers.first_line(error)
                log.warning("rank %d has failed, and the others do its share: %s", other.rank, cause)
            if places:
                self.waiting.append(places)
                self.answers.put(None)
            if other in helpers.launched:
                helpers.launched.remove(other)

    def _confirm_problems(self, images: list[ImageInput], answer: Answer) -> None:
        """An image counts as unreadable only if it is so here. The other rank's machine may lack the files."""
        for index, problem in answer.embedded.problems.items():
            with suppress(UnreadableImage):
                self.work.views.evaluation(images[index])
                raise RuntimeError(problem)

    def _repeat_warnings(self, answer: Answer) -> None:
        rendering = self.work.views.rendering
        rendering.washed_out.update(answer.washed_out)
        for file, notes in answer.washed_out.items():
            warn_of(file, notes, rendering)

    def _take(self) -> list[int] | None:
        with suppress(IndexError):
            return self.waiting.popleft() if self.left else None
        return None

    def _inputs(self, places: list[int]) -> tuple[list[ImageInput], list[int] | None]:
        return [self.stored.images[place] for place in places], self.stored.seeds_of(places)

    def _wait_for_threads(self) -> None:
        for thread in self.threads:
            thread.join()


class _Unstored(NamedTuple):
    """Stands in for `StoredFeatures` in the pass over one share."""

    seeds: list[int] | None

    def read_into(self, features: Tensor) -> list[int]:
        return list(range(len(features)))

    def seeds_of(self, places: Sequence[int]) -> list[int] | None:
        return self.seeds

    def write(self, places: Sequence[int], features: Tensor) -> None:
        pass


def _ask(link: Link, message: Tensor) -> Any:
    link.send(message)
    answer = unpacked(link.receive())
    if isinstance(answer, str):
        raise RuntimeError(answer)
    return answer
