import math

import numpy as np
import pytest
import torch
import yaml
from torch.nn.functional import cosine_similarity

from fgdg.formats.checkpoint import Checkpoint
from fgdg.losses.structure import structure_terms
from fgdg.methods import ERM, FSDG
from fgdg.methods.base.loading import start_from
from fgdg.training.recipes import CONFIGS
from tests.methods.support import TASK, batch_of, batches_for, build, fit, gradients


def overlap(rows):
    cosines = [[cosine_similarity(a, b, 0).item() for a in rows] for b in rows]
    return np.linalg.norm(np.array(cosines) - np.eye(len(rows)))


@pytest.mark.parametrize("fine", [[0, 1, 1, 2, 3, 4, 0], [0, 0, 4]])
def test_fsdg_s_structure(fine):
    fine = torch.tensor(fine)
    labels, maps = [fine, *TASK.ancestors()[fine].T], torch.rand(3, len(fine), 6, 12)
    common, specific, confounding = maps[..., :6], maps[..., 6:10], maps[..., 10:]
    images, families, own = range(len(fine)), [], []
    for level in range(3):
        classes = {int(label): labels[level] == label for label in labels[level]}
        own.append([specific[level][rows].mean((0, 1)) for rows in classes.values()])
        for parent in set(labels[level + 1].tolist()) if level < 2 else ():
            children = [rows for rows in classes.values() if labels[level + 1][rows][0] == parent]
            families += [[common[level][rows].mean((0, 1)) for rows in children]] * (len(children) > 1)
    sums = [[[part[level, i].sum(1) for part in (common, specific, confounding)] for i in images] for level in range(3)]
    alike = [cosine_similarity(common[level, i], common[level + 1, i]).norm() for level in (0, 1) for i in images]
    expected = {
        "decorrelation": sum(math.hypot(*map(overlap, level)) for level in sums) / (3 * len(fine)),
        "levels": np.mean(alike),
        "siblings": sum(map(overlap, families)) / max(1, sum(len(family) ** 2 for family in families)),
        "specific": sum(map(overlap, own)) / sum(map(len, own)),
    }
    found = {name: term.item() for name, term in structure_terms(list(maps), labels).items()}
    assert found == pytest.approx(expected, rel=1e-4)


def test_fsdg_s_head_is_taken_over_only_with_its_neck():
    old, new = (FSDG(task=TASK, backbone="convnet").eval() for _ in range(2))
    checkpoint = old.put_into(Checkpoint.begin(old.description(), 0))
    assert [start_from(model, checkpoint) for model in (new, ERM(task=TASK, backbone="convnet"))] == [5, 0]
    images = batch_of().images
    torch.testing.assert_close(new(images), old(images))


def test_fsdg_gives_each_fine_class_its_ancestor_s_logit():
    model = FSDG(task=TASK, backbone="convnet")
    genus, family = torch.tensor([1.0, 2, 3]), torch.tensor([0.5, -1])
    beliefs = torch.tensor([1.0, 1, 2, 2, 3]).softmax(0) + torch.tensor([0.5, 0.5, 0.5, 0.5, -1]).softmax(0)
    (target,) = model.smoothed(torch.tensor([3]), [genus[None], family[None]])
    torch.testing.assert_close(target, 0.1 * torch.eye(5)[3] + 0.9 * beliefs / 2)


@pytest.mark.slow
@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit", "test_convnext", "vmamba_mini", "vim_tiny"])
def test_fsdg_predicts_from_the_features_that_it_trains(backbone):
    model, batch = FSDG(task=TASK, backbone=backbone, pretrained=False).eval(), batch_of((0, 0, 0))
    step = model.step(batch)
    torch.testing.assert_close(model(batch.images), model.head(step.pooled))
    torch.testing.assert_close(model(batch.images[1:2]), model(batch.images)[1:2], atol=1e-4, rtol=1e-4)
    assert all(part.isfinite().all() for part in gradients(sum(step.terms.values()), model))


def test_fsdg_as_released_has_no_coarse_term_and_trains_the_backbone_alone():
    overlay = yaml.safe_load((CONFIGS / "methods/fsdg_released.yaml").read_text())["model"]["init_args"]
    model = build(FSDG, weight_decay=0.1, **overlay)
    before = {name: weight.clone() for name, weight in model.named_parameters()}
    fit(model, batches_for(model, 2))
    moved = {name.partition(".")[0] for name, weight in model.named_parameters() if not weight.equal(before[name])}
    assert moved == {"backbone"}
    assert model.step(batch_of()).terms["cls_coarse"] == 0
