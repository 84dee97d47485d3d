import copy

import pytest
import torch
from torch.nn.functional import cross_entropy

from fgdg.methods import CDANN, AlternatingDANN
from tests.methods.support import batches_for, build, fit


@pytest.mark.parametrize(("method", "critic_steps"), [(AlternatingDANN, 1), (CDANN, 2)])
def test_the_discriminator_and_the_classifier_take_turns_as_in_domainbed(method, critic_steps):
    own = {"dann_weight": 0.7, "critic_lr": 0.03, "critic_penalty": 5, "critic_weight_decay": 0.1}
    model = build(method, optimizer="sgd", momentum=0, lr=0.01, critic_steps=critic_steps, **own)
    twin, batches = copy.deepcopy(model), batches_for(model, 3, ranks=2)
    fit(model, batches)

    classifier = torch.optim.SGD([*twin.backbone.parameters(), *twin.head.parameters()], 0.01)
    embeddings = twin.class_embeddings.parameters() if method is CDANN else ()
    critic = torch.optim.SGD([*twin.discriminator.parameters(), *embeddings], 0.03, weight_decay=0.1)
    turns = {1: [classifier, critic, classifier], 2: [critic, classifier, critic]}[critic_steps]
    for optimiser, (images, labels, _, domains, _) in zip(turns, batches, strict=True):
        features = twin.backbone(images)
        shown = features + twin.class_embeddings(labels) if method is CDANN else features
        losses = cross_entropy(twin.discriminator(shown), domains, reduction="none")
        counts = labels.bincount()
        loss = (losses / counts[labels]).sum() / len(counts) if method is CDANN else losses.mean()
        loss = loss + 5 * torch.autograd.grad(losses.sum(), shown, create_graph=True)[0].square().sum() / len(labels)
        twin.zero_grad()
        (loss if optimiser is critic else cross_entropy(twin.head(features), labels) - 0.7 * loss).backward()
        optimiser.step()
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=1e-4, atol=2e-6)
