"""Deciding, before any work, whether a job may write to a folder."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..files.fingerprint import fingerprint
from ..files.outputs import check_folder
from ._folder import OutputFolder
from ._job import Job, Model
from ._migration import OldFolder
from ._records import DAMAGED, Record
from ._slides import Slide
from ._workspace import folder_lock, live_workspaces, workspace


@contextmanager
def claim(out: str | Path, job: Job, slides: list[Slide], *, overwrite: bool) -> Iterator[OutputFolder]:
    """The folder for the length of a run. Jobs of one model can hold it together, as can different commands."""
    path = check_folder(out, "--out")
    inputs = [file for slide in slides for file in (*slide.files, *slide.labels)]
    with workspace(path) as own:
        with folder_lock(path):
            folder = _admit(OutputFolder(path, job, own), slides, inputs, overwrite)
        yield folder


def _admit(folder: OutputFolder, slides: list[Slide], inputs: list[Path], overwrite: bool) -> OutputFolder:
    old, records = OldFolder(folder.path, folder.job), folder.records()
    running = _running_models(folder)
    finished = [record.model for record in records.values() if record.model != DAMAGED] or old.models()
    earlier = running if overwrite else running + finished
    folder = replace(folder, job=folder.job.joining(earlier[0] if earlier else None))
    job, names = folder.job, {slide.name for slide in slides}
    if rival := next((model for model in running if model.key != job.model.key), None):
        raise ValueError(
            f"a running job is filling {folder.path} with another {job.maker} ({rival.name}); "
            "wait for it to end, or choose another folder with --out"
        )
    inherited = {name: record for name, record in old.records(job).items() if name not in records}
    records |= inherited

    outputs = [output for name in names for output in job.outputs(name)]
    listed = [output for record in records.values() for output in record.outputs]
    if job.summary:
        outputs.append(job.summary)
        listed += [job.summary] if records else []
    _check_inputs_are_safe(folder.path, {*outputs, *listed}, inputs)
    others = {name: record for name, record in records.items() if record.model.key != job.model.key}
    if not overwrite:
        _check_replaceable(folder, others, names)
        _check_namesakes(folder.path, slides, records)
    folder.check_free(outputs, listed)

    for name, record in inherited.items():
        record.write(folder.record_path(name))
    old.forget()
    folder.announce(replacing=bool(others))
    return folder


def _running_models(folder: OutputFolder) -> list[Model]:
    claims = [path / f"{folder.job.command}.json" for path in live_workspaces(folder.path)]
    return [Model(*json.loads(path.read_bytes())) for path in claims if path.exists()]


def _check_inputs_are_safe(folder: Path, outputs: set[str], inputs: Iterable[Path]) -> None:
    home = folder.resolve()
    for path in inputs:
        for place in (path.parent.resolve() / path.name, path.resolve()):
            if place.parent == home and place.name in outputs:
                raise ValueError(
                    f"{path} is an input, and an output would replace it; choose another folder with --out"
                )


def _check_replaceable(folder: OutputFolder, others: dict[str, Record], names: set[str]) -> None:
    """Another model's result gives way unasked only to a new one of the same slide."""
    for name, record in others.items():
        if name in names and (folder.job.replaces or _may_be_same(record.model, folder.job.model)):
            continue
        if any((folder.path / output).exists() for output in record.outputs):
            raise ValueError(
                f"{folder.path / next(iter(record.outputs))} is the output of another {folder.job.maker} "
                f"({record.model.name}); choose another folder, or pass --overwrite (overwrite=True) to delete all of "
                "that one's outputs here"
            )


def _check_namesakes(folder: Path, slides: list[Slide], records: dict[str, Record]) -> None:
    """Images of different folders may share a stem. One that has merely moved is no longer where it was."""
    for slide in slides:
        if (record := records.get(slide.name)) is None or record.image in ("", str(slide.image)):
            continue
        earlier = Path(record.image)
        if earlier.is_file() and fingerprint(earlier) == record.files[0] != fingerprint(slide.image):
            raise ValueError(
                f"{folder / next(iter(record.outputs))} is the output of {earlier}, not of {slide.image}; "
                "choose another folder, or pass --overwrite (overwrite=True)"
            )


def _may_be_same(earlier: Model, new: Model) -> bool:
    return earlier == DAMAGED or not (earlier.is_known or new.is_known)
