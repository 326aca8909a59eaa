"""What a fitted model relies on: how far its answers move when one factor is shuffled among the rows."""

from collections.abc import Callable

import numpy as np

from bfx.kernels import Array

_MOST_ROUNDS, _SHARINGS = 192, 10


def importance(answer: Callable[[Array], Array], x: Array, owners: Array, seed: int) -> Array:
    """(factor,) shares of the mean squared change, which add up to 1. `owners` is each input's factor.

    Past _MOST_ROUNDS factors, a round shuffles several, in other company on each row. Each change is then
    shared out among them in proportion to their importance so far, over and over (Richardson-Lucy).
    """
    rng, count = np.random.default_rng(seed), int(owners.max()) + 1
    rounds, before = min(count, _MOST_ROUNDS), answer(x.copy())
    places = np.broadcast_to(np.arange(count), (len(x), count))
    turns = places if rounds == count else rng.permuted(places, axis=1) % rounds
    others, input_turns = x[rng.permutation(len(x))], turns[:, owners].astype(np.uint8)
    changes = np.stack(
        [np.square(answer(np.where(input_turns == turn, others, x)) - before) for turn in range(rounds)],
        axis=1,
    )
    own = np.take_along_axis(changes, turns, axis=1).mean(axis=0)
    cells = turns + rounds * np.arange(len(x))[:, None]
    for _ in range(_SHARINGS if rounds < count else 0):
        together = np.bincount(cells.ravel(), np.tile(own, len(x)))
        own = own * (changes.ravel() / (together + 1e-300))[cells].mean(axis=0)
    return np.asarray(own / own.sum() if own.any() else own)
