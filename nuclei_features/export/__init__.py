"""Results on their way to QuPath, scanpy and spreadsheets."""

from ._anndata import to_anndata
from ._geojson import write_geojson
from ._table import write_table

__all__ = ["to_anndata", "write_geojson", "write_table"]
