"""Orders a function's blocks, which decides where a wave's lanes reconverge.

The order is topological and keeps each loop contiguous. A latch block is added at the end of each
loop, where lanes wait for the others to finish the iteration.
"""

from __future__ import annotations

import heapq
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

_Node = TypeVar("_Node", bound=Hashable)
Graph = Mapping[str, Sequence[str]]
# For `joins`, the successor of a block that returns.
EXIT = ""


@dataclass(frozen=True)
class Loop:
    header: str
    blocks: frozenset[str]
    outer: Loop | None


def _postorder(
    graph: Mapping[_Node, Sequence[_Node]], roots: Iterable[_Node], seen: set[_Node]
) -> list[_Node]:
    order: list[_Node] = []
    for root in roots:
        stack = [] if root in seen else [(root, iter(graph[root]))]
        seen.add(root)
        while stack:
            for node in stack[-1][1]:
                if node not in seen:
                    seen.add(node)
                    stack.append((node, iter(graph[node])))
                    break
            else:
                order.append(stack.pop()[0])
    return order


def _reverse(graph: Mapping[_Node, Sequence[_Node]]) -> dict[_Node, list[_Node]]:
    reverse: dict[_Node, list[_Node]] = {node: [] for node in graph}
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


def components(graph: Mapping[_Node, Sequence[_Node]]) -> list[list[_Node]]:
    """The strongly connected components, each before those that it leads to."""
    reverse, seen = _reverse(graph), set[_Node]()
    found = (_postorder(reverse, [n], seen) for n in reversed(_postorder(graph, graph, set())))
    return [component for component in found if component]


def _sorted_components(graph: Graph, rank: Mapping[str, tuple[bool, int]]) -> list[list[str]]:
    parts = [sorted(component, key=rank.__getitem__) for component in components(graph)]
    home = {node: index for index, component in enumerate(parts) for node in component}
    successors = [
        {home[to] for node in component for to in graph[node]} - {index}
        for index, component in enumerate(parts)
    ]
    waiting = [0] * len(parts)
    for targets in successors:
        for target in targets:
            waiting[target] += 1
    ready = sorted((rank[c[0]], index) for index, c in enumerate(parts) if not waiting[index])
    order = []
    while ready:
        _, index = heapq.heappop(ready)
        order.append(parts[index])
        for target in successors[index]:
            waiting[target] -= 1
            if not waiting[target]:
                heapq.heappush(ready, (rank[parts[target][0]], target))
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
