import geoopt
import mpmath
import pytest
import torch

from fgdg.ops.poincare import ball_distance, edge_share, exp0, pairwise_tangent_distance, tangent_distance


def exact_distance(u, v, c):
    """Eq. 6-7 as printed, with enough digits to tell points near the edge apart."""
    with mpmath.workdps(700):
        root = mpmath.sqrt(c)
        x, y = (w * mpmath.tanh(root * mpmath.norm(w)) / (root * mpmath.norm(w)) for w in map(mpmath.matrix, (u, v)))
        xy, xx, yy = -mpmath.fdot(x, y), mpmath.fdot(x, x), mpmath.fdot(y, y)
        c = mpmath.mpf(c)
        added = (-(1 + 2 * c * xy + c * yy) * x + (1 - c * xx) * y) / (1 + 2 * c * xy + c * c * xx * yy)
        return float(2 / root * mpmath.atanh(root * mpmath.norm(added)))


def of_norm(norm, *shape):
    return norm * torch.nn.functional.normalize(torch.randn(*shape), dim=-1)


@pytest.mark.parametrize("c", [0.1, 1.0])
@pytest.mark.parametrize("norm", [0.01, 0.1, 1, 5, 10, 28, 100, 300])
def test_agrees_with_mpmath(norm, c):
    u = of_norm(norm, 16)
    for v in (u + of_norm(0.3 * norm, 16), u + of_norm(1e-3 * norm, 16), -u, u / 2, of_norm(0.01, 16)):
        expected = exact_distance(u.tolist(), v.tolist(), c)
        assert tangent_distance(u, v, c).item() == pytest.approx(expected, abs=1e-3, rel=0)
        assert tangent_distance(u, v, c).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("norm", [0.01, 1, 4])
def test_value_and_gradient_agree_with_geoopt_away_from_the_edge(norm):
    ball = geoopt.PoincareBall(torch.tensor(0.1, dtype=torch.float64))
    u, v = (of_norm(norm, 5, 32).double().requires_grad_() for _ in range(2))
    ours, theirs = tangent_distance(u, v, 0.1), ball.dist(ball.expmap0(u), ball.expmap0(v))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours.sum(), (u, v)), torch.autograd.grad(theirs.sum(), (u, v)))


@pytest.mark.parametrize(
    ("dtype", "near", "far", "error"), [(torch.float32, 2.5, 4, 1e-3), (torch.float64, 4, 5, 1e-7)]
)
def test_geoopt_is_right_only_away_from_the_edge(dtype, near, far, error):
    """`near` and `far` are √c‖u‖."""

    def errors(reach):
        u = of_norm(reach / 0.1**0.5, 16).to(dtype)
        exact = {v: exact_distance(u.tolist(), v.tolist(), 0.1) for v in (-u, u / 2, u.roll(1))}
        return [abs(ball_distance(u, v, 0.1).item() / distance - 1) for v, distance in exact.items()]

    assert max(errors(near)) < error
    assert max(errors(far)) > 0.1


def test_points_lie_where_eq_6_puts_them():
    u = of_norm(torch.tensor([[0.0], [0.01], [1], [10], [300]]), 5, 2).double()
    expected = torch.tanh(0.1**0.5 * u.norm(dim=1, keepdim=True)) * torch.nn.functional.normalize(u)
    torch.testing.assert_close(0.1**0.5 * exp0(u, 0.1), expected, atol=2e-5, rtol=0)


def test_the_printed_form_saturates_on_long_features():
    u = of_norm(28, 768)
    assert ball_distance(u, 2 * u, 0.1) < 1
    assert tangent_distance(u, 2 * u, 0.1).item() == pytest.approx(56, rel=1e-5)
    assert edge_share(torch.stack([u, u / 28]), 0.1) == 0.5


@pytest.mark.parametrize("norm", [0, 1e-20, 1, 300])
def test_gradients_are_finite_at_equal_points_and_at_the_origin(norm):
    u = of_norm(norm, 2, 8).requires_grad_()
    same = tangent_distance(u, u.detach().clone(), 0.1)
    total = same.sum() + tangent_distance(u, torch.zeros(8), 0.1).sum() + pairwise_tangent_distance(u, 0.1).sum()
    assert same.tolist() == [0, 0]
    assert torch.autograd.grad(total, u)[0].isfinite().all()


def test_is_a_metric_and_the_pairwise_form_agrees():
    u = of_norm(10 ** torch.empty(24, 1).uniform_(-2, 2.4), 24, 6)
    distances = tangent_distance(u[:, None], u, 0.1)
    torch.testing.assert_close(pairwise_tangent_distance(u, 0.1), distances)
    torch.testing.assert_close(distances, distances.T)
    assert (distances[:, None] <= distances[:, :, None] + distances[None] + 1e-3).all()


def test_stays_float32_under_autocast():
    u, v = of_norm(28, 2, 4, 64).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        mixed = tangent_distance(u, v, 0.1), pairwise_tangent_distance(u, 0.1)
    expected = tangent_distance(u.float(), v.float(), 0.1), pairwise_tangent_distance(u.float(), 0.1)
    torch.testing.assert_close(mixed, expected)


def test_nan_passes_through():
    assert tangent_distance(torch.tensor([1, torch.nan]), torch.ones(2), 0.1).isnan()
