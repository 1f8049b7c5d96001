"""The formats by the names that `--format` and file extensions give them."""

MEDIA_TYPES = {
    "csv": "text/csv",
    "tsv": "text/tab-separated-values",
    "json": "application/json",
    "ndjson": "application/x-ndjson",
    "arrow": "application/vnd.apache.arrow.stream",
    "parquet": "application/vnd.apache.parquet",
    "libsvm": "text/x-libsvm",
    "xlsx": "application/xlsx",
}
_ALIASES = {"jsonl": "ndjson", "arrows": "arrow", "feather": "arrow", "pq": "parquet", "svm": "libsvm"}


def format_of(path: str) -> str | None:
    """The format that a file's extension names. The service finds gzip by itself."""
    extension = path.lower().removesuffix(".gz").rpartition(".")[2]
    return extension if extension in MEDIA_TYPES else _ALIASES.get(extension)
