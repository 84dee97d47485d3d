import pytest
import yaml


@pytest.mark.slow
@pytest.mark.parametrize("method", ["HSSH", "LinearProbe"])
def test_a_logger_gets_the_settings_under_their_flags_names_and_no_folder(fgdg_run, on_moths, moths, tmp_path, method):
    logger = "--trainer.logger", "CSVLogger", "--trainer.logger.save_dir", tmp_path
    fgdg_run("fit", *on_moths, "--model", method, "--seed_everything", 3, *logger)
    text = next(tmp_path.rglob("hparams.yaml")).read_text()
    expected = {"model": method, "model.backbone": "vmamba_mini", "data.targets": ["woodcut"], "seed_everything": 3}
    expected |= {"model.curvature": 0.1, "trainer.max_epochs": 1} if method == "HSSH" else {"model.views": 0}
    assert {name: yaml.safe_load(text)[name] for name in expected} == expected
    assert str(moths.parent) not in text
