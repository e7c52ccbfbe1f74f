"""An HTML page that needs no other file. All text that goes in is escaped here."""

import base64
import io
from html import escape
from typing import Any

import pandas as pd

from .._extras import require

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #222;
  background: #fff; overflow-wrap: anywhere }}
h2 {{ margin: 2.5rem 0 0 }}
img {{ max-width: 100% }}
.row {{ display: flex; flex-wrap: wrap; gap: 1rem 2rem; align-items: center }}
.row.even img {{ width: 29rem }}
.warning {{ border-left: 4px solid #e8a200; background: #fff6dd; padding: .5rem 1rem }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }}
th, td {{ padding: .25rem .6rem; text-align: right; border-bottom: 1px solid #ddd }}
th:first-child, td:first-child {{ text-align: left }}
</style>
<h1>{title}</h1>
{body}
</html>
"""
DPI = 110


def page(title: str, parts: list[str]) -> str:
    return PAGE.format(title=escape(title), body="\n".join(parts))


def section(title: str, caption: str, *parts: str) -> str:
    return "\n".join([f"<h2>{escape(title)}</h2>", paragraph(caption), *parts])


def paragraph(text: str, kind: str = "") -> str:
    return f'<p class="{kind}">{escape(text)}</p>' if kind else f"<p>{escape(text)}</p>"


def side_by_side(*parts: str, even: bool = False) -> str:
    return f'<div class="{"row even" if even else "row"}">{"".join(parts)}</div>'


def table(values: pd.DataFrame) -> str:
    return values.to_html(index=False, border=0, justify="unset", escape=True)


def picture(figure: Any, description: str, format: str = "png") -> str:
    """This closes the figure."""
    content = io.BytesIO()
    options = {"quality": 92, "subsampling": 0} if format == "jpeg" else None
    figure.savefig(content, format=format, dpi=DPI, pil_kwargs=options)
    require("matplotlib.pyplot", "plot").close(figure)
    source = f"data:image/{format};base64,{base64.b64encode(content.getvalue()).decode()}"
    return f'<img alt="{escape(description)}" src="{source}">'
