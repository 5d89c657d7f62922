"""ebb's Dask plugin: `dask scheduler --preload ebb_dask.scheduler` and `dask worker --preload ebb_dask.worker`."""
