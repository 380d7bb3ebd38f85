"""Going on with BPE's training, from words that a tokenizer has cut up already.

The library's trainer starts from characters, and cannot be told which merges to leave alone.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

Pair = tuple[int, int]
_NONE = -1


def learn_merges(
    words: Iterable[tuple[list[int], int]], merge: Callable[[Pair], int | None], least_count: int
) -> Iterator[tuple[Pair, int]]:
    """Merge the commonest pair of ids again and again. Gives each pair, and how often it stood.

    `words` have their ids and their count. `merge` gives a pair's new id, or None to leave that pair apart.
    """
    ids, weights = [_NONE], [0]
    for own, count in words:
        ids += [*own, _NONE]
        weights += [count] * (len(own) + 1)
    before, after = list(range(-1, len(ids) - 1)), list(range(1, len(ids) + 1))
    counts, places = defaultdict[Pair, int](int), defaultdict[Pair, list[int]](list)

    def add(place: int, sign: int) -> Pair:
        pair = ids[place], ids[after[place]]
        counts[pair] += sign * weights[place]
        if sign > 0:
            places[pair].append(place)
        return pair

    for place in range(len(ids) - 1):
        add(place, 1)
    # A count only falls once its pair is in the heap, so an entry is corrected when it comes to the top.
    heap = [(-count, pair) for pair, count in counts.items() if _NONE not in pair]
    heapq.heapify(heap)
    while heap and -heap[0][0] >= least_count:
        listed, pair = heapq.heappop(heap)
        if (count := counts[pair]) != -listed:
            heapq.heappush(heap, (-count, pair))
        elif (merged := merge(pair)) is not None:
            new = set[Pair]()
            for place in sorted(places.pop(pair)):
                if (ids[place], ids[second := after[place]]) == pair:
                    add(before[place], -1), add(place, -1), add(second, -1)
                    ids[place], ids[second] = merged, _NONE
                    after[place], before[after[second]] = after[second], place
                    new.update((add(before[place], 1), add(place, 1)))
            for each in new:
                if _NONE not in each:
                    heapq.heappush(heap, (-counts[each], each))
            yield pair, count
