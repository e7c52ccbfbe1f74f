"""Results on their way to QuPath, scanpy and spreadsheets."""

from ._anndata import to_anndata
from ._columns import aligned, grouping
from ._geojson import classification, write_features, write_geojson
from ._points import write_points
from ._table import inert, write_csv, write_geoparquet, write_parts, write_table

__all__ = [
    "aligned",
    "classification",
    "grouping",
    "inert",
    "to_anndata",
    "write_csv",
    "write_features",
    "write_geojson",
    "write_geoparquet",
    "write_parts",
    "write_points",
    "write_table",
]
