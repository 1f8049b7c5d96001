"""The Open Inference Protocol, version 2, with Triton's binary tensor extension."""
