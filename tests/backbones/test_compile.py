"""What `torch.compile` needs of the backbones. `aot_eager` traces both passes, and spares the C++ compiler."""

import copy

import pytest
import torch

from fgdg.backbones import create_backbone
from fgdg.backbones.vim.model import Vim
from fgdg.backbones.vmamba.model import VMamba, VMambaBackbone
from fgdg.backbones.vmamba.variants import Architecture
from fgdg.ops.scan import use_backend

MODELS = {
    "vmamba": lambda: VMambaBackbone(VMamba(Architecture((1,), 16, 1))),
    "vim": lambda: Vim(8, image_size=32, depth=2),
    "vit": lambda: create_backbone("test_vit", image_size=40),
    "hooked": lambda: create_backbone(torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.ReLU()), image_size=40),
}


@pytest.fixture(autouse=True)
def forget_graphs():
    yield
    torch.compiler.reset()


def gradients(model, run):
    return torch.autograd.grad(run().sin().sum(), list(model.parameters()))


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_a_backbone_is_one_graph(name):
    model, images = MODELS[name](), torch.rand(2, 3, 40, 40)
    found = torch.compile(model, fullgraph=True, backend="eager")(images)
    torch.testing.assert_close(found, model(images))


@pytest.mark.slow
@pytest.mark.parametrize("scan", ["numba", "torch"])
def test_compiled_stages_take_edits_and_checkpointing_and_keep_their_names(scan):
    plain, images = MODELS["vmamba"](), torch.rand(2, 3, 16, 16)
    compiled = copy.deepcopy(plain)
    compiled.compile(fullgraph=True, backend="aot_eager")
    compiled.recompute = scan == "numba"
    with use_backend(scan):
        results = [gradients(m, lambda m=m: m(images, lambda _, maps: maps.tanh())) for m in (compiled, plain)]
    torch.testing.assert_close(*results)
    assert list(compiled.state_dict()) == list(plain.state_dict())


def test_each_stage_is_compiled_for_its_own_sizes():
    model, inputs = create_backbone("convnet"), []
    model.compile(backend=lambda graph, examples: inputs.append(examples) or graph)
    model(torch.rand(2, 3, 16, 16))
    assert [{isinstance(example, torch.Tensor) for example in examples} for examples in inputs] == [{True}] * 4
