import pytest
import torch
from torch import nn

from fgdg.ops.int16 import Int16Linear

pytestmark = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="the processor has no AVX2")


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("shape", [(), (0,), (1,), (6,), (7,), (3, 25), (2, 4, 5)])
@pytest.mark.parametrize(("inputs", "outputs", "bias"), [(8, 16, True), (136, 48, False), (1536, 32, True)])
def test_it_gives_the_product_to_about_half_precision(shape, inputs, outputs, bias):
    layer = nn.Linear(inputs, outputs, bias)
    tokens = torch.randn(*shape, 2 * inputs)[..., ::2] * torch.logspace(-1, 1, inputs)
    found, expected = Int16Linear(layer)(tokens), layer(tokens)
    assert found.shape == expected.shape
    assert (found - expected).norm() <= 1e-3 * expected.norm()


@pytest.mark.parametrize("row", [torch.ones(1536), -torch.eye(1536)[5], torch.randn(1536)])
@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
def test_the_largest_products_do_not_overflow(row, size):
    layer = nn.Linear(1536, 16, bias=False)
    layer.weight[:] = row
    tokens = size * torch.stack([row, -row])
    torch.testing.assert_close(Int16Linear(layer)(tokens), layer(tokens), rtol=2e-3, atol=0)


def test_zeros_give_the_bias_and_a_nan_stays_in_its_token():
    layer, tokens = nn.Linear(16, 16), torch.zeros(3, 16)
    tokens[1, 3], tokens[2, 9] = torch.nan, torch.inf
    found = Int16Linear(layer)(tokens)
    assert torch.equal(found[0], layer.bias)
    assert not found[1:].isfinite().any()


def test_neither_the_batch_nor_the_threads_change_a_bit():
    layer, tokens, threads = Int16Linear(nn.Linear(64, 32)), torch.randn(100, 64), torch.get_num_threads()
    alone = torch.stack([layer(token) for token in tokens])
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            assert torch.equal(layer(tokens), alone)
    finally:
        torch.set_num_threads(threads)


def test_other_sizes_are_refused():
    assert not Int16Linear.fits(nn.Linear(12, 16))
    assert not Int16Linear.fits(nn.Linear(16, 24))
    with pytest.raises(ValueError, match="16 inputs"):
        Int16Linear(nn.Linear(16, 16))(torch.zeros(4, 8))
