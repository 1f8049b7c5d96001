from algorithms.model import Model

MEDIA_TYPE = "application/onnx"


def export(model: Model) -> bytes:
    raise NotImplementedError
