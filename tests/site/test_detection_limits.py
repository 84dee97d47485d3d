import pytest

from fgdg import FgdgError
from fgdg.site import exchange


def test_detections_that_are_too_deep_or_too_large_are_refused(tmp_path, monkeypatch):
    file = tmp_path / "deep.json"
    file.write_text("[" * 200_000)
    with pytest.raises(FgdgError, match="cannot read"):
        exchange.Detections(file, [], 0.2)
    monkeypatch.setattr(exchange, "MOST_FOR_A_TABLE", 1000)
    with pytest.raises(FgdgError, match="the limit is"):
        exchange.Detections(file, [], 0.2)
