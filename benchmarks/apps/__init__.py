"""The peers that are served over HTTP."""
