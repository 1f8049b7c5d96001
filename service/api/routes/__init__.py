"""The routes, as FastAPI declares them for OpenAPI and the docs."""
