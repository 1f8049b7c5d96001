"""A model as an ONNX graph, for inference elsewhere. Only `export` needs the optional `onnx` package."""

from algorithms.model.model import Model
from algorithms.numerics.errors import InvalidInput

MEDIA_TYPE = "application/onnx"


def export(model: Model) -> bytes:
    """Raises `InvalidInput` for a model that ONNX cannot express."""
    try:
        from service.onnx_export.pipeline import serialize
    except ModuleNotFoundError as error:
        if error.name != "onnx":
            raise
        raise InvalidInput(
            "This service was installed without its onnx extra. In the project's folder, run: pip install '.[onnx]'",
            code="extra_missing",
        ) from None
    return serialize(model)
