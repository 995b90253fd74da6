"""Finding the leaves that rows reach."""

from ....core.jit.kernels import Array, lowest_bit, step, unsigned
from ....core.jit.structs import short_loops
from .arrays import ALTERNATE, MAIN, NOWHERE, ROOT, Tree

_TOGETHER = 64


@step
def route(tree: Tree, values: Array, start: int, count: int, alternates: bool) -> None:
    """Fill `tree.reached` and `tree.hosts` for so many rows from `start` on.

    Rows go down together, one level at a time, so none waits for another and no branch depends on a leaf's depth.
    Those still moving are the bits of a word: a list that is shortened in place makes each read wait for a write.
    """
    short_loops()
    nodes, hosts = tree.nodes, tree.hosts
    for layer in range(ALTERNATE + 1 if alternates else MAIN + 1):
        reached = tree.reached[layer]
        for first in range(0, count, _TOGETHER):
            moving = unsigned(0)
            for offset in range(min(count - first, _TOGETHER)):
                row = unsigned(first + offset)
                if layer == MAIN:
                    hosts[row], reached[row] = NOWHERE, ROOT
                else:
                    reached[row] = nodes[hosts[row]].alternate or NOWHERE
                moving |= unsigned(nodes[reached[row]].left != 0) << unsigned(offset)
            while moving:
                rows, moving = moving, unsigned(0)
                while rows:
                    offset, rows = lowest_bit(rows), rows & rows - unsigned(1)
                    row = unsigned(first + offset)
                    at = reached[row]
                    node = nodes[at]
                    value, host = values[unsigned(start + first + offset), node.column], hosts[row]
                    hosts[row] = at if node.alternate else host
                    reached[row] = child = node.left + (not (node.low <= value) & (value <= node.high))
                    moving |= unsigned(nodes[unsigned(child)].left != 0) << unsigned(offset)
