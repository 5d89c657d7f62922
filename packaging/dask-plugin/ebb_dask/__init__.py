"""Dask with ebb: `Cluster` for users, and the preloads `ebb_dask.scheduler` and `ebb_dask.worker` for admins."""

from ebb_dask.cluster import Cluster
from ebb_dask.daemon import EbbError

__all__ = ["Cluster", "EbbError"]
