"""Real Dask clusters with endless work share one `max`, of which the first has taken all."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from lab.base import until
from lab.daemon import Ebb
from lab.kubernetes import Kubernetes, Namespace, Tenant

from measures.table import Row, limited
from measures.trials import trial

CLUSTERS, MAX, WATCHED = 20, 40, 45
STREAM = "fire_and_forget(client.map(brief_task, [sys.argv[2]] * 3000, [f'{0}-{{n}}' for n in range(3000)], [3] * 3000))"


def fair_shares(repeats: int | None) -> Iterator[Row]:
    with trial() as folder, contextlib.closing(Kubernetes(folder / "cluster")) as cluster:
        cluster.install_dask_types()
        space = Namespace(cluster, folder, "ebb-discover", "ebb-workers")
        tenants = [Tenant(space, f"c{number}") for number in range(CLUSTERS)]
        with ThreadPoolExecutor(4) as threads:
            list(
                threads.map(
                    lambda tenant: tenant.connect().give_worker_spec(
                        requests={"cpu": "10m"}, limits={"cpu": 1}
                    ),
                    tenants,
                )
            )
        ebb = Ebb(folder)
        ebb.start(space.discovery(scales=True, max=MAX, allow={"cores": 1}, shapes={"small": {"cores": 1}}))
        tenants[0].client.eval(STREAM.format(tenants[0].name))
        until(lambda: len(ebb.workers(tenants[0].pool, state="ready")) == MAX, 300)
        began = time.monotonic()
        for tenant in tenants[1:]:
            tenant.client.eval(STREAM.format(tenant.name))
        what = f"{CLUSTERS} clusters with endless work share a `max` of {MAX}"

        def has_share(**wanted: str) -> bool:
            return all(len(ebb.workers(each.pool, **wanted)) == MAX // CLUSTERS for each in tenants)

        until(has_share, 300)
        yield limited(what, "until each has its 2 pods, s", [time.monotonic() - began], 60)
        until(lambda: has_share(state="ready"), 300)
        yield limited(what, "until all have joined, s", [time.monotonic() - began], 60)
        started = ebb.started()
        time.sleep(WATCHED)
        yield limited(what, f"starts in the next {WATCHED} s", [ebb.started() - started], 1)
        yield limited(
            what,
            "tasks that ran twice",
            [sum(count > 1 for count in Counter(tenants[0].client.runs()).values())],
            1,
        )
