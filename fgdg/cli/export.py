"""`fgdg export`."""

import sys


def export(ckpt: str, *, output: str = "model.onnx") -> None:
    """Write a trained model as ONNX, after checking that ONNX Runtime gives torch's results.

    Args:
        ckpt: The best.ckpt or last.ckpt of a run.
        output: The ONNX file to write.
    """
    from fgdg.model.export import export

    file, difference = export(ckpt, output)
    print(f"wrote {file}; ONNX Runtime is within {difference:.1e} of torch at batch sizes 1 and 5", file=sys.stderr)
