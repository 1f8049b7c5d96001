"""The formats by name, with their media types and file extensions. The command line loads this without the readers."""

_SPELLINGS = {
    "json": ("application/json", "text/json"),
    "ndjson": (
        "application/x-ndjson",
        "application/ndjson",
        "application/jsonl",
        "application/x-jsonlines",
        "application/jsonlines",
    ),
    "csv": ("text/csv", "application/csv", "text/x-csv", "text/comma-separated-values"),
    "tsv": ("text/tab-separated-values", "text/tsv"),
    "arrow": ("application/vnd.apache.arrow.stream", "application/vnd.apache.arrow.file", "application/x-arrow"),
    "parquet": ("application/vnd.apache.parquet", "application/x-parquet", "application/parquet"),
    "libsvm": ("text/x-libsvm", "text/libsvm", "application/x-libsvm", "text/x-svmlight"),
    "xlsx": ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "application/xlsx"),
}
EXTENSIONS = {
    "jsonl": "ndjson",
    "txt": "csv",
    "dat": "csv",
    "arrows": "arrow",
    "feather": "arrow",
    "ipc": "arrow",
    "pq": "parquet",
    "svm": "libsvm",
    "svmlight": "libsvm",
}
_BY_TYPE = {media_type: name for name, spellings in _SPELLINGS.items() for media_type in spellings}

MEDIA_TYPES = {name: spellings[0] for name, spellings in _SPELLINGS.items()}
"""The usual media type of each format."""
UPLOAD = "multipart/form-data"


def bare(content_type: str | None) -> str:
    """A media type without its parameters."""
    return (content_type or "").partition(";")[0].strip().lower()


def format_named(content_type: str | None) -> str | None:
    return _BY_TYPE.get(bare(content_type))


def format_of(path: str) -> str | None:
    """The format that a file's extension names. The service finds gzip by itself."""
    extension = path.lower().removesuffix(".gz").rpartition(".")[2]
    return extension if extension in MEDIA_TYPES else EXTENSIONS.get(extension)
