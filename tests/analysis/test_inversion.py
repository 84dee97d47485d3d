import json

import pytest
import torch
from torch.nn.functional import adaptive_avg_pool2d

from fgdg.analysis import inversion
from fgdg.cli import main


def test_inversion_reaches_a_feature_that_an_image_has_and_says_how_near_it_came():
    def features_of(images):
        return adaptive_avg_pool2d(images, 2).flatten(1)

    image = 0.25 + torch.rand(3, 16, 16) / 2
    redder = image * torch.tensor([1.3, 1, 0.8]).view(3, 1, 1)
    wanted = torch.cat([features_of(redder[None]), features_of(image[None]), torch.full((1, 12), 2.0)])
    made, covered = inversion.invert(features_of, image, wanted)
    assert made.min() >= 0 and made.max() <= 1
    before, after = ((features_of(images) - wanted).norm(dim=1) for images in (image[None], made))
    torch.testing.assert_close(covered[[0, 2]], (1 - after / before)[[0, 2]])
    assert covered[0] > 0.9 and covered[1] == 0 and covered[2] < 0.4
    assert torch.equal(made[1], image)


@pytest.mark.slow
def test_explain_generates_images_when_asked(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(inversion, "_STEPS", 3)
    monkeypatch.setattr("fgdg.training.explain.FIGURES", ["isda_generated"])  # The others have their own tests.
    main(["explain", str(trained.best), "--output", str(tmp_path), "--images", "48", "--generate", "true"])
    (numbers,) = json.loads((tmp_path / "isda_generated.json").read_text())["models"]
    assert [len(row["covered"]) for row in numbers["rows"]] == [5] * 4
    assert max(max(row["covered"]) for row in numbers["rows"]) > 0
