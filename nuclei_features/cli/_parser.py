"""The commands and their options. This imports nothing heavy."""

import argparse
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from .. import __version__

ENCODERS = {
    "manual": "ManualEncoder",
    "morphology": "MorphologyEncoder",
    "pretrained": "PretrainedEncoder",
    "bt": "BTEncoder",
    "moco": "MoCoEncoder",
    "supervised": "SupervisedEncoder",
}
MODULES = {"encode": "._folders", "classify": "._phenotypes", "cluster": "._phenotypes", "report": "._report"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}; see --help\n")


def _path(text: str) -> Path:
    return Path(text).expanduser()  # a shell leaves the ~ of --out=~/a alone


def _whole(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"{text} is less than {least}")
        return int(text)

    return number


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        return name, json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except ValueError:
        return name, value


def _condition(text: str) -> tuple[str, list[str]]:
    return _setting(text)[0], text.partition("=")[2].split(",")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = make_parser()
    args, rest = parser.parse_known_args(argv)
    # argparse fills an optional positional at once, so it misses one that comes after an option.
    if rest and not rest[0].startswith("-") and getattr(args, "segmentations", False) is None:
        args.segmentations = _path(rest.pop(0))
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return args


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="nuclei-features", description="One feature vector per nucleus of H&E images.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, out: str, *groups: Any) -> Any:
        sub = _command(commands, name, summary, MODULES.get(name, "._commands"))
        sub.add_argument(
            "segmentations",
            type=_path,
            nargs="?",
            help="its outlines or points, or a folder of them with the same stems (default: find the nuclei)",
        )
        sub.add_argument("--out", type=_path, required=name != "evaluate", help=out)
        sub.add_argument("--kind", choices=("binary", "instances", "classes"), help="how to read label images")
        for group in (_origin, *groups):
            group(sub)
        return sub

    segment = _command(commands, "segment", "find, outline and type the nuclei", "._folders")
    segment.add_argument(
        "segmentations", type=_path, nargs="?", metavar="points", help="outline only the nuclei at these points"
    )
    segment.add_argument("--points", type=_path, help="the same, as an option")
    segment.add_argument("--out", type=_path, required=True, help="a folder for <stem>.geojson")
    segment.add_argument(
        "--format", choices=("geojson", "geoparquet", "parquet"), default="geojson", help="default: geojson, for QuPath"
    )
    _origin(segment)
    _many_slides(segment)

    summary = "write the features of every nucleus"
    command("encode", summary, "a folder for <stem>.parquet", _fitted, _tables, _many_slides)

    fit = command("fit", "fit an encoder and save it", "the encoder's file", _labels, _training)
    fit.add_argument("--encoder", choices=ENCODERS, default="bt", help="default: bt")
    fit.add_argument("--neighbors", type=int, metavar="N", help="add the mean over each nucleus's N nearest")
    fit.add_argument("--across-images", action="store_true", help="keep each image's stain out of the features")
    _settings(fit, "sdcl=true")

    summary = "learn classes from some labels, and give one to every nucleus"
    out = "a folder for each slide's classes, the summary and the model"
    classify = command("classify", summary, out, _labels, _phenotypes, _tables, _many_slides)
    _fitted(classify, None, "default: the tissue network with neighbours and colour")
    classify.add_argument("--classifier", choices=("linear", "knn"), help="default: linear")

    cluster = command("cluster", "find phenotypes that all slides share", out, _phenotypes, _tables, _many_slides)
    _fitted(cluster, None, "default: pretrained")
    cluster.add_argument("--clusters", type=_whole(2), metavar="N", help="default: 8")
    cluster.set_defaults(labels=None)

    search = command(
        "search", "choose an encoder and its settings, and save it", "the encoder's file", _labels, _training
    )
    _several(search, None)
    search.add_argument("--trials", type=int, help="default: 60, or as many as --timeout allows")
    search.add_argument(
        "--timeout", type=float, metavar="SECONDS", help="for the whole search (default: 600, unless --trials is given)"
    )
    search.add_argument("--storage", help="an SQLite file or a database URL, to resume or share the search")

    evaluate = command(
        "evaluate", "score encoders on held-out images", "a CSV file for the table", _labels, _several, _training
    )
    evaluate.add_argument(
        "--test", type=_path, nargs="+", metavar=("IMAGES", "SEGMENTATIONS"), help="default: a fifth of the images"
    )
    evaluate.add_argument("--repeats", type=int, default=1, help="default: 1")
    evaluate.add_argument("--checkpoint", type=_path, metavar="FOLDER", help="keep finished runs here, for a rerun")

    report = command("report", "show on one page how far to believe a model", "an HTML file", _labels)
    _fitted(report, None, "default: as for classify, or without labels as for cluster")
    report.add_argument("--model", type=_path, metavar="FILE", help="a model that classify or cluster saved")
    _mitosis(commands.add_parser("mitosis", help="find mitotic figures", description="Find mitotic figures."))
    return parser


def _command(commands: Any, name: str, summary: str, module: str) -> Any:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(module=module)
    parser.add_argument("images", type=_path, help="an image or slide, or a folder of them")
    parser.add_argument("--mpp", type=float, help="µm per pixel of the images that state none")
    parser.add_argument("--override-mpp", action="store_true", help="use --mpp for those that state another, too")
    parser.add_argument("--quiet", action="store_true", help="show no progress bars")
    parser.add_argument("--traceback", action="store_true", help="show where an error came from")
    return parser


def _mitosis(parser: Any) -> None:
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    fit = _command(commands, "fit", "train a detector and save it", "._mitosis")
    fit.add_argument("annotations", type=_path, help="MIDOG's JSON, or a CSV with the columns image, x and y")
    fit.add_argument("--out", type=_path, required=True, help="the detector's file")
    fit.add_argument("--domains", nargs="*", metavar="COLUMN", help="default: any of slide, scanner and tumor_type")
    condition: dict[str, Any] = {"type": _condition, "metavar": "COLUMN=A,B"}
    fit.add_argument("--only", action="append", help="use only these images", **condition)
    fit.add_argument("--held-out", help="choose the threshold on these (default: 15%% of the slides)", **condition)
    _training(fit)
    _settings(fit, "max_epochs=100")

    detect = _command(commands, "detect", "find and count the mitoses of each image", "._mitosis")
    detect.add_argument("--detector", type=_path, required=True, help="a file from 'mitosis fit'")
    detect.add_argument("--out", type=_path, required=True, help="a folder for the points and the counts")
    detect.add_argument("--threshold", type=float, help="default: the fitted one")
    _many_slides(detect)


def _settings(parser: Any, example: str) -> None:
    parser.add_argument(
        "--set", type=_setting, action="append", default=[], metavar="NAME=VALUE", help=f"e.g. {example}"
    )


def _fitted(parser: Any, default: str | None = "manual", meaning: str = "default: manual") -> None:
    parser.add_argument(
        "--encoder",
        default=default,
        help=f"'manual', 'morphology', 'pretrained', a file from fit or search, or a foundation model ({meaning})",
    )
    parser.add_argument("--trust-remote-code", action="store_true", help="let a foundation model run its own code")


def _phenotypes(parser: Any) -> None:
    parser.add_argument("--model", type=_path, metavar="FILE", help="apply the model that an earlier run saved")
    parser.add_argument("--suggest", type=_whole(0), metavar="N", help="how many nuclei to label next (default: 20)")
    parser.add_argument(
        "--distance", type=float, default=30.0, metavar="UM", help="within which classes mix, in µm (default: 30)"
    )


def _several(parser: Any, default: Sequence[str] | None = ("manual", "bt")) -> None:
    meaning = " ".join(default or ["pretrained manual bt supervised"])
    parser.add_argument(
        "--encoders", "--encoder", nargs="+", choices=ENCODERS, default=default, help=f"default: {meaning}"
    )


def _labels(parser: Any) -> None:
    parser.add_argument(
        "--labels", type=_path, help="QuPath GeoJSON, a file or a folder (default: the segmentation's types)"
    )


def _training(parser: Any) -> None:
    parser.add_argument("--max-time", type=float, metavar="SECONDS", help="for each training")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")


def _origin(parser: Any) -> None:
    parser.add_argument(
        "--origin",
        choices=("bounds", "slide"),
        help="where the outlines or points count from, on a slide with bounds (default: as in the format's own tool)",
    )


def _tables(parser: Any) -> None:
    parser.add_argument("--format", choices=("parquet", "csv"), default="parquet", help="default: parquet")


def _many_slides(parser: Any) -> None:
    parser.add_argument("--overwrite", action="store_true", help="delete what another model has written to --out")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers")
