import pytest
import torch

from fgdg.backbones import create_backbone
from fgdg.backbones.precision import in_precision, precisions, usable_precision

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("bf16", "vnni", "expected"),
    [(False, False, ["float32"]), (False, True, ["int8", "float32"]), (True, True, ["bf16", "int8", "float32"])],
)
def test_only_what_the_processor_has_is_offered(monkeypatch, bf16, vnni, expected):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": bf16, "avx512_vnni": vnni})
    assert precisions(CPU) == expected
    assert usable_precision("fastest", CPU) == ("bf16" if bf16 else "float32")
    assert usable_precision("int8", CPU) == ("int8" if vnni else "float32")


@pytest.mark.parametrize(("avx512", "expected"), [(False, "int16"), (True, "float32")])
def test_int16_is_the_fastest_with_avx2_alone(monkeypatch, avx512, expected):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "avx512_f": avx512})
    assert usable_precision("fastest", CPU) == expected
    assert usable_precision("float32", CPU) == "float32"


@pytest.mark.parametrize("precision", ["bf16", "int8"])
@torch.no_grad()
def test_fewer_bits_give_nearly_the_same_feature_whatever_the_batch(precision):
    if precision == "int8" and "int8" not in precisions(CPU):
        pytest.skip("the processor has no VNNI")
    backbone, images = create_backbone("test_vit", False, 32).eval(), torch.rand(3, 3, 32, 32)
    exact = backbone(images)
    with in_precision(backbone, precision):
        near, alone = backbone(images).float(), backbone(images[:1]).float()
    assert 0 < (near - exact).norm() < 0.03 * exact.norm()
    assert (alone - near[:1]).norm() < 0.3 * (near - exact)[:1].norm()
    assert torch.equal(backbone(images), exact)
