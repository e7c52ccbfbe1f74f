"""The encoders that options name."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import nuclei_features as nf

from ..runs import READY_ENCODERS
from ..selection import set_everywhere
from ._parser import ENCODERS


def new_encoder(name: str, args: Namespace) -> Any:
    encoder = getattr(nf, ENCODERS[name])()
    if hasattr(args, "seed"):
        set_everywhere(set_everywhere(encoder, "max_time", args.max_time), "random_state", args.seed)
    return set_everywhere(encoder, "verbose", not args.quiet)


def saved_encoder(args: Namespace) -> Any:
    """The fitted encoder in the file that `--encoder` names; None if it names one that needs no file."""
    if args.encoder in READY_ENCODERS:
        return None
    if not (path := Path(args.encoder).expanduser()).is_file():
        raise FileNotFoundError(
            f"--encoder is {args.encoder!r}, which is neither 'manual' nor a file that 'fit' saved, nor 'pretrained'"
        )
    encoder = part = nf.load(path)
    while part is not None:  # it may have been fitted on another machine
        set_everywhere(set_everywhere(part, "device", "auto"), "verbose", not args.quiet)
        part = getattr(part, "encoder_", None)
    if not hasattr(encoder, "transform"):
        raise TypeError(f"{args.encoder} holds a {type(encoder).__name__}, not an encoder")
    return encoder
