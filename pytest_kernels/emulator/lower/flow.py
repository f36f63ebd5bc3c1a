"""Orders a function's blocks, which decides where a wave's lanes reconverge.

The order is topological and keeps each loop contiguous. A latch block is added at the end of each
loop, where lanes wait for the others to finish the iteration.
"""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

Graph = Mapping[str, Sequence[str]]
# For `joins`, the successor of a block that returns.
EXIT = ""


@dataclass(frozen=True)
class Loop:
    header: str
    blocks: frozenset[str]
    outer: Loop | None


def _postorder(graph: Graph, roots: Iterable[str], seen: set[str]) -> list[str]:
    order: list[str] = []
    for root in roots:
        stack = [] if root in seen else [(root, iter(graph[root]))]
        seen.add(root)
        while stack:
            node = next((n for n in stack[-1][1] if n not in seen), None)
            if node is None:
                order.append(stack.pop()[0])
            else:
                seen.add(node)
                stack.append((node, iter(graph[node])))
    return order


def _reverse(graph: Graph) -> Graph:
    reverse: dict[str, list[str]] = {node: [] for node in graph}
    for node, successors in graph.items():
        for successor in successors:
            reverse[successor].append(node)
    return reverse


def reachable(graph: Graph) -> set[str]:
    """The blocks that the first one leads to."""
    return set(_postorder(graph, [next(iter(graph))], set()))


def joins(graph: Graph) -> dict[str, str]:
    """Each block's immediate post-dominator. Blocks and paths that cannot return are left out."""
    order = _postorder(_reverse({**graph, EXIT: []}), [EXIT], set())
    rank, join = {label: index for index, label in enumerate(order)}, {EXIT: EXIT}
    changed = True
    while changed:
        changed = False
        for label in order[-2::-1]:
            first, *others = (n for n in graph[label] if n in join)
            for other in others:
                while first != other:
                    first, other = sorted((first, other), key=rank.__getitem__)
                    first = join[first]
            changed |= join.get(label) != first
            join[label] = first
    del join[EXIT]
    return join


def _components(graph: Graph) -> list[list[str]]:
    reverse, seen = _reverse(graph), set[str]()
    found = (_postorder(reverse, [n], seen) for n in reversed(_postorder(graph, graph, set())))
    return [component for component in found if component]


def _sorted_components(graph: Graph, rank: Mapping[str, tuple[bool, int]]) -> list[list[str]]:
    components = [sorted(component, key=rank.__getitem__) for component in _components(graph)]
    home = {node: index for index, component in enumerate(components) for node in component}
    successors = [
        {home[to] for node in component for to in graph[node]} - {index}
        for index, component in enumerate(components)
    ]
    waiting = [0] * len(components)
    for targets in successors:
        for target in targets:
            waiting[target] += 1
    ready = sorted((rank[c[0]], index) for index, c in enumerate(components) if not waiting[index])
    order = []
    while ready:
        _, index = heapq.heappop(ready)
        order.append(components[index])
        for target in successors[index]:
            waiting[target] -= 1
            if not waiting[target]:
                heapq.heappush(ready, (rank[components[target][0]], target))
    return order


def _nest(
    graph: Graph, rank: Mapping[str, tuple[bool, int]], outer: Loop | None
) -> list[str | Loop]:
    order: list[str | Loop] = []
    for component in _sorted_components(graph, rank):
        header = component[0]
        if len(component) == 1 and header not in graph[header]:
            order.append(header)
            continue
        loop = Loop(header, frozenset(component), outer)
        body = {n: [to for to in graph[n] if to in loop.blocks and to != header] for n in component}
        order += [*_nest(body, rank, loop), loop]
    return order


def schedule(graph: Graph, entry: str, with_barriers: Collection[str]) -> list[str | Loop]:
    """The reachable blocks in execution order. A `Loop` in the list marks that loop's latch."""
    reachable = _postorder({n: to[::-1] for n, to in graph.items()}, [entry], set())[::-1]
    graph = {node: graph[node] for node in reachable}
    # Blocks that lead to no barrier go first, since a barrier counts exited lanes as arrived.
    before_barrier = set(
        _postorder(_reverse(graph), (n for n in graph if n in with_barriers), set())
    )
    rank = {node: (node in before_barrier, index) for index, node in enumerate(reachable)}
    return _nest(graph, rank, None)
