"""Dask's own graphs, whose tasks take the time that large data would. Each function returns whether its answer is right."""

import time
from collections.abc import Callable

import dask
import dask.array
import numpy
from distributed import Client


def taking(seconds: float, name: str, function: Callable = lambda value: value) -> Callable:
    """Dask keeps its task times by name."""

    def slowly(*values: object) -> object:
        time.sleep(seconds)
        return function(*values)

    slowly.__name__ = name
    return slowly


def blocks(count: int, seconds: float) -> tuple[numpy.ndarray, dask.array.Array]:
    local = numpy.random.default_rng(0).random((count * 100, 4))
    return local, dask.array.from_array(local, chunks=(100, 4)).map_blocks(
        taking(seconds, "load"), meta=local[:0]
    )


def iterative(client: Client) -> bool:
    """Gradient descent, with a step at the client between two graphs."""
    local, lazy = blocks(16, 1)
    data, weights, wanted = lazy.persist(), numpy.zeros(4), numpy.arange(4)
    for _ in range(8):
        gradient = taking(1, "gradient", lambda block, error: (block.T @ (block @ error))[None])
        sums = (
            data.map_blocks(gradient, weights - wanted, chunks=(1, 4), meta=local[:0]).sum(axis=0).compute()
        )
        weights = weights - sums / len(local)
        time.sleep(4)
    return bool(numpy.abs(weights - wanted).max() < 1)


def by_turns(client: Client) -> bool:
    """A serial solver and an ensemble, twice, in one graph."""
    state = 0
    for steps in (14, 4):
        for _ in range(steps):
            state = dask.delayed(taking(3, "solve", lambda value: value + 1))(state)
        members = [dask.delayed(taking(2, "member", max))(state, -number) for number in range(40)]
        state = dask.delayed(max)(members)
    return state.compute() == 18


def shuffle(client: Client) -> bool:
    import dask.dataframe
    import pandas

    local = pandas.DataFrame({"key": numpy.arange(48_000) % 997, "value": 1})
    read = dask.dataframe.from_pandas(local, npartitions=48).map_partitions(taking(3, "read"), meta=local[:0])
    shuffled = read.shuffle("key", npartitions=16, shuffle_method="p2p")
    return shuffled.map_partitions(taking(4, "write"), meta=local[:0]).value.sum().compute() == len(local)


def reduction(client: Client) -> bool:
    """Its last levels are narrow and long."""
    local, lazy = blocks(64, 2)
    parts = [dask.delayed(numpy.sum)(block) for block in lazy.to_delayed().ravel()]
    while len(parts) > 1:
        parts = [dask.delayed(taking(4, "merge", sum))(parts[at : at + 4]) for at in range(0, len(parts), 4)]
    for _ in range(8):
        parts = [dask.delayed(taking(4, "refine"))(parts[0])]
    return bool(numpy.isclose(parts[0].compute(), local.sum()))


def interactive(client: Client) -> bool:
    """Someone who reads each answer before the next question."""
    answers = []
    for pause in (0, 6, 14, 9, 12):
        time.sleep(pause)
        local, lazy = blocks(24, 1)
        answers.append(numpy.isclose((lazy + pause).mean().compute(), local.mean() + pause))
    return all(answers)


def uneven_map(client: Client) -> bool:
    """Futures, a few of which take far longer than the rest."""
    lengths = numpy.random.default_rng(1).lognormal(0.5, 0.9, 80).round(2).tolist()
    return (
        client.gather(client.map(lambda seconds: time.sleep(seconds) or seconds, lengths, pure=False))
        == lengths
    )


def successive_halving(client: Client) -> bool:
    """A search that trains a third as many models, three times as long, in each round."""
    models, epochs = list(range(27)), 1
    while len(models) > 1:
        for_a_round = [dask.delayed(model) for model in models]
        for _ in range(epochs):
            for_a_round = [dask.delayed(taking(3, "epoch"))(model) for model in for_a_round]
        models, epochs = sorted(dask.compute(*for_a_round))[: len(models) // 3], epochs * 3
    return models == [0]


def train_and_score(client: Client) -> bool:
    """Loads widely, fits on one worker, and scores widely."""
    local, lazy = blocks(32, 2)
    parts = lazy.to_delayed().ravel().tolist()
    model = 0
    for part in parts[:16]:
        model = dask.delayed(taking(2.5, "fit", lambda model, block: model + len(block)))(model, part)
    scores = [
        dask.delayed(taking(3, "score", lambda model, block: model * len(block)))(model, part)
        for part in parts
    ]
    return sum(dask.compute(*scores)) == 1600 * len(local)


TUNED_ON = [iterative, by_turns, shuffle, reduction, interactive, uneven_map]
HELD_OUT = [successive_halving, train_and_score]
