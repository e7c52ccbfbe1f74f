"""The command `report`."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import nuclei_features as nf

from .._extras import require
from ..phenotypes import draw_rows, is_fitted
from ..runs import Study, kept_in, scratch_folder
from ..table import as_nuclei
from ._inputs import files_of, slides_of
from ._outputs import check_output
from ._phenotypes import named_encoder, refuse_beside_model, saved_model
from ._trials import read_trials, trials_path


def report(args: Namespace) -> int:
    require("matplotlib", "plot")
    if args.model is not None:
        refuse_beside_model(args, "encoder")
    subject = named_encoder(args) if args.model is None else saved_model(args, nf.NucleiClassifier, nf.NucleiClusterer)
    slides = slides_of(args, args.images, args.segmentations)
    file = Path(args.encoder).expanduser() if args.encoder and is_fitted(subject) else None
    check_output(args, args.out, files_of(slides) + ([trials_path(file)] if file else []))
    with scratch_folder() as scratch:
        by_type = not any(slide.labels for slide in slides)
        slides = [replace(slide, scratch=scratch) for slide in slides]
        if args.model is not None:  # the run that saved it may have found these slides' nuclei already
            slides = [kept_in(args.model.parent, slide) for slide in slides]
        study = Study(slides, by_type, verbose=not args.quiet)
        nuclei = study.sample(needs_labels=False)
        if subject is None:  # as `classify` or `cluster` would choose
            kind = nf.NucleiClassifier if nuclei["label"].nunique() > 1 else nf.NucleiClusterer
            subject = kind(verbose=not args.quiet).new_encoder()
        if not is_fitted(subject):
            subject.fit(nuclei.iloc[draw_rows(as_nuclei(nuclei)).pool])
        search = read_trials(file) if file else None
        nf.plot.write_report(nuclei, subject, args.out, search=search, total=sum(study.sizes.values()))
    print(f"Wrote {args.out}")
    return int(bool(study.errors))
