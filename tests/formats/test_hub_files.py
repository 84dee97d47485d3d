import pytest

import fgdg
from fgdg.errors import FgdgError


@pytest.mark.parametrize(
    ("name", "asked"),
    [
        ("hf-hub:lab/moths", ("lab/moths", "best.ckpt", None)),
        ("hf-hub:lab/moths/sites/a.ckpt@refs/pr/1", ("lab/moths", "sites/a.ckpt", "refs/pr/1")),
    ],
)
def test_a_model_is_loaded_from_the_hub(monkeypatch, trained, name, asked):
    files = {asked: str(trained.best)}
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda repo, file, revision: files[repo, file, revision])
    assert fgdg.load_model(name).head.weight.equal(fgdg.load_model(trained.best).head.weight)
    with pytest.raises(FgdgError, match=r"cannot fetch best\.ckpt from https://huggingface\.co/lab/other"):
        fgdg.load_model("hf-hub:lab/other")
    with pytest.raises(FgdgError, match="names no repository"):
        fgdg.load_model("hf-hub:moths")
