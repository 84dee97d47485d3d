import subprocess
import sys

import pytest
import torch

import fgdg
from fgdg.extensions import is_stock
from fgdg.formats.checkpoint import Checkpoint
from fgdg.methods import ERM
from fgdg.methods.base.loading import restore_method
from fgdg.model.model import Model
from tests.methods.support import METHODS, build

WITH_OWN_LAYERS = {"ARM", "FSDG", "CFSG", "GMoE", "MMDAAE", "PAN"}
AT_A_SITE = """
import sys
import fgdg
from fgdg.cli import main

ckpt, images = sys.argv[1:]
fgdg.load_model(ckpt).predict(images)
fgdg.predict(ckpt, images), fgdg.assess(ckpt, images), fgdg.adapt(ckpt, images, output="first.ckpt")
for command in ("predict", "assess", "adapt"):
    main([command, ckpt, images])
print("imported:", [name for name in sys.modules if name.startswith(("lightning", "fgdg.methods", "fgdg.data"))])
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_a_loaded_model_is_plain_unless_it_predicts_through_layers_of_its_own(name, tmp_path):
    method = build(METHODS[name]).eval()
    method.put_into(Checkpoint.begin(method.description(), 0)).write(tmp_path / "model.ckpt")
    model = fgdg.load_model(tmp_path / "model.ckpt")
    assert method.is_plain == (name not in WITH_OWN_LAYERS)
    assert type(model) is (Model if method.is_plain and is_stock(type(method)) else type(method))
    images = torch.rand(3, 3, 32, 32)
    torch.testing.assert_close(model(images), method(images), rtol=0, atol=0)


class Dilated(ERM):
    def __init__(self, class_names="only", **kwargs):
        super().__init__(**kwargs)
        last = [layer for layer in self.backbone.modules() if isinstance(layer, torch.nn.Conv2d)][-1]
        last.dilation = last.padding = (2, 2)


def test_a_layer_whose_settings_were_changed_is_not_taken_for_a_plain_one():
    without_bias = build(ERM)
    without_bias.head.bias = None
    assert not without_bias.is_plain
    assert not build(Dilated).is_plain


def test_a_file_of_format_1_opens_as_the_user_s_class_if_that_is_imported(tmp_path):
    method = build(Dilated).eval()
    checkpoint = method.put_into(Checkpoint.begin(method.description(), 0))
    checkpoint.record.update(format=1, plain_classifier=True)
    checkpoint.write(tmp_path / "model.ckpt")
    images = torch.rand(3, 3, 32, 32)
    torch.testing.assert_close(fgdg.load_model(tmp_path / "model.ckpt")(images), method(images), rtol=0, atol=0)


def test_a_method_and_its_plain_model_share_their_cached_features(trained, moths, monkeypatch):
    files = sorted((moths / "woodcut").rglob("*.png"))
    expected = restore_method(Checkpoint.read(trained.best)).embed(files).features
    monkeypatch.setattr(Model, "outputs_of", None)
    assert torch.equal(fgdg.load_model(trained.best).embed(files).features, expected)


@pytest.mark.slow
def test_a_model_at_a_site_never_imports_lightning(trained, moths, tmp_path):
    command = [sys.executable, "-c", AT_A_SITE, trained.best, moths / "woodcut"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1:] == ["imported: []"], done.stderr
