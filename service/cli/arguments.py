"""The commands and their options. It imports next to nothing, so that `--help` is quick."""

import argparse
import os
import re
from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import Any

from service.formats.media_types import MEDIA_TYPES

DEFAULT_URL = "http://127.0.0.1:8000"
ALGORITHMS = ("linear_regression", "logistic_regression", "perceptron", "svm", "gaussian_bayes", "rescorla_wagner")
SPEC_OPTIONS = {
    "rule": ("RULE", "the online rule, such as auto, rls, sgd or pegasos"),
    "horizon": ("ROWS", "how many rows late the labels come; 1 if each comes before the next prediction"),
    "l2": ("NUMBER|auto", "the penalty on the weights"),
    "l1": ("NUMBER|auto", "the penalty that sets weights to exactly 0"),
    "family": ("FAMILY", "a regression's loss: gaussian, poisson, gamma, tweedie, huber or quantile"),
    "power": ("NUMBER", "for tweedie"),
    "quantile": ("LEVEL", "for quantile, such as 0.9"),
    "kinds": ("JSON", 'what some columns are, such as {"hour": "category"}'),
    "interactions": ("JSON", 'columns to cross, such as [["hour", "workingday"]]'),
    "learning_rate": ("NUMBER", "a textbook rule's step"),
    "basis": ("TYPE|JSON", "basis functions, such as polynomial or rbf; or a JSON list of bases"),
    "kernel": ("TYPE|JSON", "an SVM's kernel: rbf, polynomial or linear"),
    "positive": ("CLASS", "the class that metrics and thresholds are about"),
    "by": ("COLUMN", "make a fleet, with a member for each value of this column"),
    "labels": ("JSON", 'for labels that may never come: {"window": 3600, "default": 0}'),
}
"""The fields of a spec that have an option of their own, with its value's form and its help."""


class _Version(argparse.Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"vermis {version('vermis')}")
        parser.exit()


def parse(argv: list[str] | None = None) -> Namespace:
    """`run` names the command's function, as module.function."""
    parser = ArgumentParser(
        prog="vermis",
        description="Train and serve single-neuron models. `vermis COMMAND --help` lists a command's options.",
        epilog="VERMIS_TOKEN holds the service's token. Exit codes: 0 done, 1 refused, 2 misused, 3 no service.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    _add_connection(parser)
    parser.set_defaults(url=os.environ.get("VERMIS_URL") or DEFAULT_URL, json=False)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for add in (
        _add_serve,
        _add_training,
        _add_predicting,
        _add_streaming,
        _add_challenging,
        _add_managing,
        _add_migrate,
    ):
        add(commands)
    options, rest = parser.parse_known_args(argv)
    # argparse takes no optional positional once an option has come between.
    if "files" in options and not any(word.startswith("-") and word != "-" for word in rest):
        options.files = [*options.files, *rest]
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return options


def _model_id(text: str) -> str:
    if not re.fullmatch(r"\w[\w.:-]*", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not a model ID, which has letters, digits and _.:-")
    return text


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 0 or more")
    return int(text)


def _add_connection(parser: ArgumentParser) -> None:
    parser.add_argument("--url", default=SUPPRESS, help=f"the service (default: VERMIS_URL, or {DEFAULT_URL})")
    parser.add_argument("--json", action="store_true", default=SUPPRESS, help="print JSON, for scripts")


def _command(commands: Any, name: str, run: str, summary: str) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    parser.set_defaults(run=run)
    return parser


def _model_command(commands: Any, name: str, run: str, summary: str) -> ArgumentParser:
    parser = _command(commands, name, run, summary)
    parser.add_argument("model", metavar="MODEL", type=_model_id, help="the model's ID")
    _add_connection(parser)
    return parser


def _rows_command(commands: Any, name: str, run: str, summary: str, labelled: bool = True) -> ArgumentParser:
    parser = _model_command(commands, name, run, summary)
    parser.add_argument("files", metavar="FILE", nargs="*", help="the rows; standard input if absent or -")
    rows = parser.add_argument_group("rows")
    rows.add_argument("--format", choices=MEDIA_TYPES, help="by default, from the file's extension")
    rows.add_argument("--decimal", choices=("comma", "point"), help="a CSV's decimal mark, if its cells do not show it")
    rows.add_argument("--charset", help="a CSV's encoding, if not UTF-8, UTF-16 or Windows-1252")
    rows.add_argument("--sheet", help="a workbook's sheet (default: the first that has the target)")
    rows.add_argument("--base", choices=("0", "1"), help="LIBSVM's first index, if the first rows do not show it")
    rows.add_argument("--ignore", action="append", default=[], metavar="COLUMN", help="leave it out; may be repeated")
    if labelled:
        target = "the column to learn; may be repeated (default: the model's last)"
        rows.add_argument("--target", action="append", default=[], metavar="COLUMN", help=target)
        rows.add_argument("--weight", metavar="COLUMN", help="each row's importance")
    return parser


def _add_spec(parser: ArgumentParser) -> None:
    spec = parser.add_argument_group("the model, if it is new")
    algorithms = f"{', '.join(ALGORITHMS)}; by default `fit` picks one from the target"
    spec.add_argument("--algorithm", choices=ALGORITHMS, metavar="NAME", help=algorithms)
    spec.add_argument("--spec", metavar="JSON|@FILE", help="a whole spec; the other options override its fields")
    spec.add_argument("--sparse", action="store_const", const="true", help="an absent feature is 0")
    for name, (value, meaning) in SPEC_OPTIONS.items():
        spec.add_argument(f"--{name.replace('_', '-')}", metavar=value, help=meaning)


def _add_serve(commands: Any) -> None:
    serve = _command(commands, "serve", "local.serve", "run the service")
    serve.epilog = "Each option is also a variable, such as VERMIS_DATA_DIR. VERMIS_TOKEN sets the bearer token."
    serve.add_argument("--host", help="the address to listen on (default: 127.0.0.1); others need a token")
    serve.add_argument("--port", help="the port, or 0 for any free one (default: 8000)")
    serve.add_argument("--data-dir", metavar="DIR", help="where models are kept (default: the user's data folder)")
    serve.add_argument("--store", metavar="URL", help="keep models in PostgreSQL: postgresql://...")
    serve.add_argument("--in-memory", action="store_true", default=None, help="keep nothing when the service stops")


def _add_training(commands: Any) -> None:
    fit = _rows_command(commands, "fit", "training.fit", "train on a whole file, replacing what was learned")
    fit.add_argument(
        "--scheduler", metavar="ADDRESS|local", help="fit on Dask; FILE may then be several files or patterns"
    )
    fit.add_argument("--cv", type=_count, metavar="N", help="also report held-out metrics, from N folds")
    fit.add_argument("--ordered", action="store_true", default=None, help="each fold trains only on earlier rows")
    _add_spec(fit)
    learn = _rows_command(commands, "learn", "training.learn", "learn row by row, from a file or standard input")
    stream = learn.add_argument_group("stream")
    stream.add_argument("--stream", metavar="NAME", help="its position is kept (default: a file's content names it)")
    stream.add_argument("--offset", type=_count, metavar="N", help="the first row's number in --stream, from 0")
    stream.add_argument("--end", type=_count, metavar="N", help="the offset after the rows, if theirs have gaps")
    stream.add_argument("--on-error", choices=("stop", "skip"), help="what to do at a bad row (default: stop)")
    stream.add_argument("--retries", type=_count, default=10, metavar="N", help="resends of a file (default: 10)")
    _add_spec(learn)


def _add_predicting(commands: Any) -> None:
    predict = _rows_command(commands, "predict", "predicting.predict", "predict for each row", labelled=False)
    predict.add_argument("-o", "--output", metavar="FILE", help="write CSV there, or .json or .arrow by its extension")
    predict.add_argument("--interval", metavar="LEVEL", help="add a regression's bounds, such as at 0.95")
    predict.add_argument("--keep", action="append", default=[], metavar="COLUMN", help="copy it to the output")
    predict.add_argument("--id", metavar="COLUMN", help="row IDs, under which the rows wait for late labels")
    explaining = "what each column adds to each score"
    predict.add_argument("--include", action="append", default=[], choices=("contributions",), help=explaining)
    evaluate = _rows_command(commands, "evaluate", "predicting.evaluate", "measure on labelled rows, without learning")
    evaluate.add_argument("--include", action="append", default=[], choices=("thresholds",), help="a table of them")
    for parser in predict, evaluate:
        parser.add_argument("--threshold", metavar="NUMBER", help="predict the positive class from this probability up")


def _add_streaming(commands: Any) -> None:
    _add_spec(_model_command(commands, "create", "streaming.create", "make a model that has learned nothing"))
    labels = _rows_command(commands, "labels", "streaming.labels", "send the labels of rows from `predict --id`")
    labels.add_argument("--id", metavar="COLUMN", help="the rows' IDs (default: id)")
    labels.add_argument("--on-error", choices=("stop", "skip"), help="what to do at a bad label (default: stop)")
    streams = _model_command(commands, "streams", "streaming.streams", "list, set or forget the streams' positions")
    streams.add_argument("--stream", metavar="NAME", type=_model_id, help="only this one, with its last error")
    change = streams.add_mutually_exclusive_group()
    change.add_argument("--offset", type=_count, metavar="N", help="go on from there")
    change.add_argument("--delete", action="store_true", help="forget its position")


def _add_challenging(commands: Any) -> None:
    add = _model_command(commands, "challenge", "challenging.challenge", "add a model that learns beside a live one")
    compare = _model_command(commands, "challengers", "challenging.challengers", "compare those with the live model")
    compare.add_argument("--interval", metavar="LEVEL", help="the bounds' coverage (default: 0.95)")
    promote = _model_command(commands, "promote", "challenging.promote", "serve a challenger in the model's place")
    restore = _model_command(commands, "restore", "challenging.restore", "go back to a checkpoint")
    for parser, what in (add, "challenger"), (promote, "challenger"), (restore, "checkpoint"):
        parser.add_argument("name", metavar="NAME", type=_model_id, help=f"the {what}'s name")
    add.add_argument("--delete", action="store_true", help="remove it")
    _add_spec(add)


def _add_managing(commands: Any) -> None:
    _add_connection(_command(commands, "models", "managing.models", "list the models"))
    show = _model_command(commands, "show", "managing.show", "show a model's spec, metrics and weights")
    show.add_argument("--top", type=_count, metavar="N", help="only the N most important weights")
    effects = _model_command(commands, "effects", "predicting.effects", "show what a model makes of each column")
    effects.add_argument("--top", type=_count, default=20, metavar="N", help="the N most important (default: 20)")
    members = _model_command(commands, "members", "fleets.members", "list a fleet's worst members, or show one")
    members.add_argument("key", nargs="?", metavar="KEY", help="the member to show or delete")
    members.add_argument("--delete", action="store_true", help="forget that member")
    members.add_argument("--limit", type=_count, default=20, metavar="N", help="list the N worst (default: 20)")
    members.add_argument("--min-rows", type=_count, metavar="N", help="list only members with N rows or more")
    export = _model_command(commands, "export", "managing.export", "save a model as a file")
    export.add_argument("-o", "--output", metavar="FILE", help="default: MODEL.vermis or MODEL.onnx; - for stdout")
    export.add_argument("--format", choices=("vermis", "onnx"), help="by default, from the output's extension")
    export.add_argument("--checkpoint", metavar="NAME", help="export this, and not the present state")
    export.add_argument("--sample", action="store_true", default=None, help="include the rows that the model keeps")
    take = _model_command(commands, "import", "managing.import_model", "make a model from an exported file")
    take.add_argument("file", metavar="FILE", help="what `export` wrote; - for standard input")
    take.add_argument("--replace", action="store_true", help="replace an existing model, after a checkpoint")
    _model_command(commands, "delete", "managing.delete", "delete a model and its checkpoints")
    plot = _model_command(commands, "plot", "managing.plot", "draw a model's figures in one HTML file")
    plot.add_argument("-o", "--output", metavar="FILE", help="default: MODEL.html; - for stdout")


def _add_migrate(commands: Any) -> None:
    migrate = _command(commands, "migrate", "local.migrate", "move a stopped service's models to PostgreSQL")
    migrate.add_argument("--data-dir", metavar="DIR", help="the folder to read (default: as for serve)")
    migrate.add_argument("--store", metavar="URL", help="postgresql://... (default: VERMIS_STORE)")
