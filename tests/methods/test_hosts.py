import pytest
import torch
from torch.nn.functional import cross_entropy, normalize

from fgdg.data import Batch, Task
from fgdg.methods import DGviaER, EISNet, JiGen

TASK = Task(["a", "b", "c"], sources=["x", "y", "z"], image_size=16)


def batch_of(fine, domain=None):
    fine, rows = torch.tensor(fine), torch.arange(len(fine))
    return Batch(torch.rand(len(fine), 3, 16, 16), fine, rows[:, None], torch.tensor(domain or [0] * len(fine)), rows)


def test_jigen_s_labels_name_the_order_that_each_image_is_in():
    model = JiGen(task=TASK, backbone="convnet", jigsaw_intact=0.6, jigsaw_orders=4, jigsaw_grey=0)
    puzzles, order = model.cut(torch.arange(9.0).view(3, 3).expand(5000, 3, 3, 3))
    assert torch.equal(puzzles[:, 0].flatten(1).long(), model.orders[order])
    assert (order.bincount() / 5000).tolist() == pytest.approx([0.68, 0.08, 0.08, 0.08, 0.08], abs=0.02)


def test_eisnet_queues_the_keys_of_whole_images_first_in_first_out():
    model = EISNet(task=TASK, backbone="convnet", queue_length=6, jigsaw_intact=0)
    first, second = batch_of([0, 0, 1, 1]), batch_of([2, 2, 1, 0])
    model.step(first)
    assert model.queue_labels.tolist() == [-1, -1, 0, 0, 1, 1]
    assert 0 < model.step(second).terms["triplet"] < 0.5 * 2
    assert model.queue_labels.tolist() == [1, 1, 2, 2, 1, 0]
    keys = normalize(model.projection(model.backbone(torch.cat([first.images[2:], second.images]))))
    torch.testing.assert_close(model.queue, keys)


def test_dg_via_er_gives_each_part_the_gradient_of_the_released_two_steps():
    model = DGviaER(task=TASK, backbone="convnet", er_entropy_weight=0.3).eval()
    batch = batch_of([0, 0, 1, 2, 2, 2, 1, 0, 1], [0, 0, 0, 1, 1, 1, 1, 2, 2])
    sum(model.step(batch).terms.values()).backward()
    features = model.backbone(batch.images)

    def per_domain(heads, own):
        losses = []
        for index, head in enumerate(heads):
            rows = (batch.domain == index) == own
            weight = 1 / batch.fine[rows].bincount(minlength=3).clamp_min(1)
            losses.append(cross_entropy(head(features[rows]), batch.fine[rows], weight))
        return sum(losses) / 3

    main, domain = (
        cross_entropy(model.head(features), batch.fine),
        cross_entropy(model.discriminator(features), batch.domain),
    )
    entropy = per_domain(model.adversaries, True)
    objectives = {
        model.backbone: main - 0.1 * domain + 0.05 * per_domain(model.classifiers, False) - 0.3 * entropy,
        model.head: main,
        model.discriminator: domain,
        model.classifiers: per_domain(model.classifiers, True) / 10,
        model.adversaries: entropy / 10,
    }
    for part, loss in objectives.items():
        expected = torch.autograd.grad(loss, list(part.parameters()), retain_graph=True)
        torch.testing.assert_close([p.grad for p in part.parameters()], list(expected))


def test_dg_via_er_uses_every_parameter_when_a_batch_holds_one_domain():
    model = DGviaER(task=TASK, backbone="convnet")
    sum(model.step(batch_of([0, 1])).terms.values()).backward()
    assert all(p.grad.isfinite().all() for p in model.parameters())
