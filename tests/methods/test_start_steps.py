import pytest

from fgdg.errors import FgdgError
from fgdg.methods import EQRM, IRM, Fishr, VREx
from tests.methods.support import batches_for, build, fit


@pytest.mark.parametrize(("method", "steps"), [(IRM, 500), (VREx, 500), (Fishr, 1500), (EQRM, 2500)])
def test_a_penalty_waits_for_domainbed_s_step_in_a_run_of_any_length(monkeypatch, method, steps):
    model = build(method)
    first, second = model.phases()
    for model.total_steps in (3000, 5001, 77_777):
        for done, phase in ((steps - 1, first), (steps, second)):
            monkeypatch.setattr(method, "global_step", done)
            assert model.current_phase == phase


def test_a_run_that_ends_before_the_penalty_says_so(warned):
    model = build(IRM)
    fit(model, batches_for(model, 2, ranks=2))
    assert model.current_phase == "mild"
    assert "`full penalty` would start after 500 steps, and the run has only 2" in warned()


def test_steps_and_a_share_together_are_refused():
    with pytest.raises(FgdgError, match="irm_start"):
        build(IRM, irm_steps=100, irm_start=0.1)
