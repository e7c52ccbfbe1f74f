"""The encoders that options name."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import nuclei_features as nf

from ..runs import READY_ENCODERS, four_nuclei, run_here
from ..selection import set_everywhere
from ._parser import ENCODERS


def new_encoder(name: str, args: Namespace) -> Any:
    encoder = getattr(nf, ENCODERS[name])()
    if hasattr(args, "seed"):
        set_everywhere(set_everywhere(encoder, "max_time", args.max_time), "random_state", args.seed)
    return set_everywhere(encoder, "verbose", not args.quiet)


def saved_encoder(args: Namespace) -> Any:
    """The fitted encoder of the file or foundation model that `--encoder` names; None if it names one of ours."""
    if args.encoder in READY_ENCODERS:
        return None
    if not (path := Path(args.encoder).expanduser()).is_file():
        return _foundation_encoder(args.encoder, args.trust_remote_code, not args.quiet)
    encoder = nf.load(path, trust_remote_code=args.trust_remote_code)
    if not hasattr(encoder, "transform"):
        cure = "; pass it with --model" if hasattr(args, "model") and hasattr(encoder, "encoder_") else ""
        raise TypeError(f"{args.encoder} holds a {type(encoder).__name__}, not an encoder{cure}")
    return run_here(encoder, verbose=not args.quiet)


def _foundation_encoder(model: str, trust_remote_code: bool, verbose: bool) -> Any:
    """It gives the model's own values and learns nothing from the slides, so any rerun can join its folder."""
    if model in ENCODERS:
        raise ValueError(f"--encoder {model} must be trained first; pass the file that 'fit --encoder {model}' saves")
    if not nf.nn.is_foundation(model):
        raise FileNotFoundError(
            f"--encoder is {model!r}, which is neither 'manual' nor a file that 'fit' saved, nor another of "
            f"{READY_ENCODERS}, nor the repository or folder of a foundation model"
        )
    encoder = nf.PretrainedEncoder(
        model,
        standardize=False,
        inject_size=False,
        n_components=None,
        trust_remote_code=trust_remote_code,
        verbose=verbose,
    )
    return encoder.fit(four_nuclei(encoder.model_mpp))
