"""Data for a recommender: who saw which item, what they liked before, and whether they clicked."""

from collections import defaultdict, deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

LONGEST_HISTORY = 40
_LEAST_LIKED_RATING = 4


@dataclass(frozen=True)
class Clicks:
    user_count: int
    item_count: int
    users: NDArray[np.int64]
    items: NDArray[np.int64]
    histories: list[NDArray[np.int64]]
    dense: NDArray[np.float32]
    labels: NDArray[np.float32]

    def feeds(self, events: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
        """Returns the model's inputs. The histories are one list, which the offsets cut."""
        histories = [self.histories[event] for event in events]
        lengths = np.array([len(history) for history in histories])
        return {
            "dense": self.dense[events],
            "user": self.users[events],
            "item": self.items[events],
            "history": np.concatenate(histories),
            "offsets": np.cumsum(lengths) - lengths,
        }


def synthetic(count: int, rng: np.random.Generator) -> Clicks:
    """A user clicks on good items, and on those of a favourite genre, which the history betrays."""
    genres, user_count, items_per_genre = 8, max(count // 20, 1), max(count // 200, 1)
    item_count = genres * items_per_genre
    users, items = rng.integers(user_count, size=count), rng.integers(item_count, size=count)
    favourites = rng.integers(genres, size=user_count)[users]
    dense = rng.standard_normal((count, 8), np.float32)
    logits = (
        rng.normal(-1, 0.7, user_count)[users]
        + rng.normal(0, 1, item_count)[items]
        + 3 * (items % genres == favourites)
        + dense[:, 0] * dense[:, 1] / 2
        + dense[:, 2] / 2
    )
    labels = (rng.logistic(size=count) < logits).astype(np.float32)

    lengths = rng.integers(LONGEST_HISTORY, size=count, endpoint=True)
    liked = np.repeat(favourites, lengths)
    liked += genres * rng.integers(items_per_genre, size=len(liked))
    histories = np.split(liked, np.cumsum(lengths)[:-1])
    return Clicks(user_count, item_count, users, items, histories, dense, labels)


def movielens(path: Path) -> Clicks:
    """Reads a ratings.csv of MovieLens (GroupLens Research). Four stars or more are a click."""
    try:
        table = np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(4), ndmin=2)
    except (OSError, ValueError) as cause:
        raise SystemExit(
            f"cannot read {path} as userId,movieId,rating,timestamp: {cause}"
        ) from None
    table = table[np.argsort(table[:, 3], kind="stable")]
    user_ids, users = np.unique(table[:, 0], return_inverse=True)
    item_ids, items = np.unique(table[:, 1], return_inverse=True)
    labels = (table[:, 2] >= _LEAST_LIKED_RATING).astype(np.float32)

    # Each feature knows only what came before its event.
    liked: defaultdict[int, deque[int]] = defaultdict(lambda: deque(maxlen=LONGEST_HISTORY))
    user_totals, item_totals = np.zeros((len(user_ids), 2)), np.zeros((len(item_ids), 2))
    histories, totals = [], np.zeros((len(table), 2, 2))
    for event, (user, item, label) in enumerate(zip(users, items, labels, strict=True)):
        histories.append(np.array(liked[user], np.int64))
        totals[event] = user_totals[user], item_totals[item]
        user_totals[user] += 1, label
        item_totals[item] += 1, label
        if label:
            liked[user].append(item)
    seen, clicked = totals[..., 0], totals[..., 1]
    dense = np.hstack([np.log1p(seen) / 4, 4 * (clicked + 1) / (seen + 2) - 2]).astype(np.float32)
    return Clicks(len(user_ids), len(item_ids), users, items, histories, dense, labels)
