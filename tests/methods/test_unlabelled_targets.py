"""The protocol `adaptation`."""

import random
import shutil

import pytest
import torch
from torch.nn.functional import cross_entropy

import fgdg
from fgdg.cli import main
from fgdg.data import Task
from fgdg.data.contracts import AdaptationBatch, joined
from fgdg.methods import CORAL, DANN
from tests.methods.support import TASK, batch_of, build


@pytest.mark.parametrize(("method", "term"), [(CORAL, "coral"), (DANN, "domain")])
def test_the_target_is_one_more_domain_without_labels(method, term):
    both = batch_of((0, 0, 0, 1, 1, 1), size=16)
    adapting = build(method, task=Task(TASK.classes, sources=["x"], image_size=16, adapted_to=["y"]))
    labelled = build(method, task=Task(TASK.classes, sources=["x", "y"], image_size=16))
    source = type(both)(*(values[:3] for values in both))
    terms = adapting.step(joined(AdaptationBatch(source, both.images[3:]))).terms
    assert terms[term] > 0
    torch.testing.assert_close(terms[term], labelled.step(both).terms[term])
    torch.testing.assert_close(terms["cls"], cross_entropy(adapting(source.images), source.fine))


@pytest.mark.slow
def test_the_target_s_labels_change_no_weight_and_its_images_do(fgdg_run, on_moths, moths, tmp_path, capsys):
    def run(name, change):
        root = shutil.copytree(moths, tmp_path / name)
        change(sorted(root.glob("woodcut/*/*/*.png")))
        flags = "--model", "PAN", "--model.backbone", "convnet", "--data.protocol", "adaptation"
        return fgdg_run("fit", *on_moths, *flags, "--data.root", root, "--data.sources", "[poster]")

    def shuffle(files):
        images = [file.read_bytes() for file in files]
        random.Random(0).shuffle(images)
        for file, image in zip(files, images, strict=True):
            file.write_bytes(image)

    def replace(files):
        for file in files:
            file.write_bytes(files[0].read_bytes())

    runs = [run(*each) for each in {"plain": len, "shuffled": shuffle, "replaced": replace}.items()]
    plain, shuffled, replaced = (fgdg.load_model(each.best).state_dict() for each in runs)
    torch.testing.assert_close(shuffled, plain, rtol=0, atol=0)
    assert not torch.equal(replaced["head.weight"], plain["head.weight"])
    assert runs[0].results["protocol"] == "unlabelled_targets"
    capsys.readouterr()
    main(["report", str(runs[0].folder)])
    assert "PAN (saw unlabelled targets)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model PAN", "allow that with --data.protocol adaptation"),
        ("--model ERM --data.protocol adaptation", "ERM has no use for unlabelled target images"),
    ],
)
def test_a_run_must_ask_for_the_target_and_have_a_use_for_it(refused, on_moths, flags, message):
    assert message in refused("fit", *on_moths, "--model.backbone", "convnet", *flags.split())
