"""Write api.md from the docstrings: `python docs/make_api.py`. A test checks that it is up to date."""

import inspect
import re
from pathlib import Path

import nuclei_features as nf

MODULES = (nf, nf.datasets, nf.mitosis, nf.plot, nf.nn)
METHODS = ("fit", "transform", "predict", "predict_proba", "score", "suggest", "split", "save")
METHODS += ("classifier_loss", "confusion_loss", "spread")


def markdown(docstring):
    """Each entry of a numpydoc section becomes a bullet."""
    summary, *sections = re.split(r"\n\n(\w+)\n-{4,}\n", docstring.replace("``", "`"))
    parts = [summary]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        bullets = []
        for head, text in re.findall(r"^(\S.*)((?:\n +.*)*)", body, re.M):
            name, _, kind = head.partition(" : ")
            bullets.append(
                f"- `{name}`" + (f" ({kind})" if kind else "") + (f": {' '.join(text.split())}" if text else "")
            )
        parts += [f"{title}:", "\n".join(bullets)]
    return "\n\n".join(parts)


def call(name, function):
    found = inspect.signature(function)
    kept = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return f"`{name}{inspect.Signature(kept)}`"


def entries(module):
    for name in sorted(module.__all__, key=str.lower):
        if not callable(item := getattr(module, name)) or (module is not nf and name in nf.__all__):
            continue
        yield from (f"### {name}", call(name, item), markdown(inspect.getdoc(item)))
        for method in (getattr(item, own) for own in METHODS if inspect.isclass(item) and hasattr(item, own)):
            if method.__module__.startswith(nf.__name__) and method.__doc__:
                yield f"{call(f'.{method.__name__}', method)}: {markdown(inspect.getdoc(method))}"


def page():
    parts = ["# API reference", "This page is made from the docstrings, by `python docs/make_api.py`."]
    for module in MODULES:
        parts += [f"## {module.__name__}", *entries(module)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
