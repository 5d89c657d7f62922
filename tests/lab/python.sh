#!/bin/sh
# The Python that has the current Dask, or else the system's.
python=${EBB_TOOLS:-/opt/ebb-dev}/python/bin/python
[ -x "$python" ] || python=/usr/bin/python3
exec "$python" "$@"
