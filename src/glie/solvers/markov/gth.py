"""Sparse Gaussian elimination on a Markov chain, without subtraction: the GTH algorithm.

Eliminating a node redistributes the probability of entering it to its successors. Each pivot is the
sum of the probabilities of leaving a node, rather than one minus that of staying (Grassmann, Taksar
and Heyman, 1985), so it stays accurate even when an episode lasts 10³⁰ steps.
"""

import numpy as np
from numpy.typing import NDArray

from glie.backends.cpu.compiler import compiled
from glie.solvers.markov.chain import MarkovChain
from glie.utils.array_types import FloatArray, Int32Array, IntArray
from glie.utils.memory import check_memory

# A component is eliminated here, deferred to the caller, or excluded from the system.
METHOD_DIRECT, METHOD_DEFERRED, METHOD_EXCLUDED = 0, 1, 2
MAX_OPERATIONS_PER_CALL = 100_000_000  # a few tenths of a second, so that Python handles Ctrl-C
MIN_PIVOT = 1e-200


class GTHFactorization:
    """The LU factorization of I − γP within each component whose method is `METHOD_DIRECT`.

    A component becomes `METHOD_DEFERRED` if it exceeds `max_operations_per_edge` or a pivot
    underflows. Row i is node `order[i]`. Its entries of L are at
    `row_offsets[2i]:row_offsets[2i + 1]`, and those of U follow.
    """

    def __init__(
        self,
        chain: MarkovChain,
        gamma: float,
        order: IntArray,
        component_offsets: IntArray,
        methods: IntArray,
        max_operations_per_edge: float,
    ) -> None:
        n = len(order)
        self.component_methods = methods
        rank = np.empty(n, np.int64)
        rank[order] = np.arange(n)
        row_offsets, pivot = np.zeros(2 * n + 1, np.int64), np.empty(n)
        capacity = 2 * (len(chain.target) + n)
        column, entry = np.empty(capacity, np.int32), np.empty(capacity)
        scratch = np.zeros(n), np.empty(n), np.full(n, -1), np.empty(n, np.int64)
        system = (
            chain.offsets,
            chain.target,
            chain.probability,
            gamma,
            order,
            rank,
            component_offsets,
            methods,
        )
        progress = np.zeros(3, np.int64)
        while progress[0] < len(methods):
            if (entry_count := row_offsets[2 * progress[1]]) + n > capacity:
                capacity *= 2
                check_memory(
                    12 * capacity,
                    "the factorization of this policy's Bellman equations",
                    "Use a smaller gamma",
                )
                column, entry = (
                    _grow_array(column, entry_count, capacity),
                    _grow_array(entry, entry_count, capacity),
                )
            _eliminate_rows(
                *system,
                row_offsets,
                column,
                entry,
                pivot,
                chain.exit_probability,
                max_operations_per_edge,
                progress,
                *scratch,
            )
        self._arrays = (*system, row_offsets, column, entry, pivot, scratch[0])

    def solve_inplace(self, x: FloatArray, component: int) -> int:
        """Turn the rewards `x` into values in place, from `component` upward.

        Returns:
            The next deferred component, whose rewards then include the value of leaving it, or
            else the number of components.
        """
        return _solve_factored(*self._arrays, x, component)

    def solve_transposed_inplace(self, x: FloatArray, component: int) -> int:
        """Turn the inflows `x` into visits in place, from `component` downward.

        If `component` is deferred, `x` must already hold its visits. Excluded components keep
        their inflows.

        Returns:
            The next deferred component, or −1.
        """
        return _solve_factored_transposed(*self._arrays, x, component)


def _grow_array[T: np.generic](array: NDArray[T], entry_count: int, capacity: int) -> NDArray[T]:
    larger = np.empty(capacity, array.dtype)
    larger[:entry_count] = array[:entry_count]
    return larger


@compiled
def _eliminate_rows(
    offsets: IntArray,
    target: Int32Array,
    probability: FloatArray,
    gamma: float,
    order: IntArray,
    rank: IntArray,
    component_offsets: IntArray,
    methods: IntArray,
    row_offsets: IntArray,
    column: Int32Array,
    entry: FloatArray,
    pivot: FloatArray,
    exit_probability: FloatArray,
    max_operations_per_edge: float,
    progress: IntArray,
    row: FloatArray,
    row_exit: FloatArray,
    touched_by: IntArray,
    upper_columns: IntArray,
) -> None:
    c, i, excess_operations = progress[0], progress[1], progress[2]
    entry_count, operation_count = row_offsets[2 * i], np.int64(0)
    while (
        c < len(methods)
        and operation_count < MAX_OPERATIONS_PER_CALL
        and entry_count + len(order) <= len(entry)
    ):
        if methods[c] == METHOD_DIRECT:
            node, base, previous_count = order[i], component_offsets[c], operation_count
            exit_total, min_column, upper_count = exit_probability[node], i, np.int64(0)
            for e in range(offsets[node], offsets[node + 1]):
                j = rank[np.uint64(target[np.uint64(e)])]
                if j < base:
                    exit_total += probability[np.uint64(e)]
                else:
                    row[np.uint64(j)] = gamma * probability[np.uint64(e)]
                    if j < min_column:
                        min_column = j
                    elif j > i:
                        touched_by[np.uint64(j)] = i
                        upper_columns[np.uint64(upper_count)] = j
                        upper_count += 1
            exit_total = 1 - gamma + gamma * exit_total
            for j in range(min_column, i):
                multiplier = row[np.uint64(j)]
                if multiplier > 0:
                    row[np.uint64(j)] = 0.0
                    column[np.uint64(entry_count)], entry[np.uint64(entry_count)] = j, multiplier
                    entry_count += 1
                    exit_total += multiplier * row_exit[np.uint64(j)]
                    begin, end = (
                        row_offsets[np.uint64(2 * j + 1)],
                        row_offsets[np.uint64(2 * j + 2)],
                    )
                    operation_count += end - begin
                    for e in range(begin, end):
                        k = column[np.uint64(e)]
                        row[np.uint64(k)] += multiplier * entry[np.uint64(e)]
                        if k > i and touched_by[np.uint64(k)] != i:
                            touched_by[np.uint64(k)] = i
                            upper_columns[np.uint64(upper_count)] = k
                            upper_count += 1
            row[i], row_offsets[2 * i + 1], total = 0.0, entry_count, exit_total
            for e in range(upper_count):
                total += row[np.uint64(upper_columns[e])]
            for e in range(upper_count):
                index = np.uint64(upper_columns[e])
                if row[index] > 0:
                    column[np.uint64(entry_count)], entry[np.uint64(entry_count)] = (
                        index,
                        row[index] / total,
                    )
                    entry_count += 1
                row[index] = 0.0
            pivot[i], row_exit[i] = total, exit_total / total
            operation_count += 1 + (i - min_column) // 2
            excess_operations += (
                operation_count
                - previous_count
                - np.int64(max_operations_per_edge * (1 + offsets[node + 1] - offsets[node]))
            )
            if excess_operations > 10_000 * max_operations_per_edge or (
                total < MIN_PIVOT and component_offsets[c + 1] > base + 1
            ):
                methods[c], entry_count = METHOD_DEFERRED, row_offsets[2 * base]
        i += 1
        row_offsets[2 * i] = entry_count
        if i == component_offsets[c + 1]:
            c, excess_operations = c + 1, np.int64(0)
    progress[0], progress[1], progress[2] = c, i, excess_operations


@compiled
def _solve_factored(
    offsets: IntArray,
    target: Int32Array,
    probability: FloatArray,
    gamma: float,
    order: IntArray,
    rank: IntArray,
    component_offsets: IntArray,
    methods: IntArray,
    row_offsets: IntArray,
    column: Int32Array,
    entry: FloatArray,
    pivot: FloatArray,
    y: FloatArray,
    x: FloatArray,
    component: int,
) -> int:
    for c in range(component, len(methods)):
        if methods[c] == METHOD_EXCLUDED:
            continue
        base, stop = component_offsets[c], component_offsets[c + 1]
        for i in range(base, stop):
            node = order[i]
            total = x[node]
            for e in range(offsets[node], offsets[node + 1]):
                successor = np.uint64(target[np.uint64(e)])
                if rank[successor] < base:
                    total += gamma * probability[np.uint64(e)] * x[successor]
            x[node] = total
            if methods[c] == METHOD_DIRECT:
                for e in range(row_offsets[2 * i], row_offsets[2 * i + 1]):
                    total += entry[np.uint64(e)] * y[np.uint64(column[np.uint64(e)])]
                y[i] = total / pivot[i]
        if methods[c] == METHOD_DEFERRED:
            return c
        for offset in range(stop - base):
            i = stop - 1 - offset
            total = y[i]
            for e in range(row_offsets[2 * i + 1], row_offsets[2 * i + 2]):
                total += entry[np.uint64(e)] * y[np.uint64(column[np.uint64(e)])]
            x[order[i]] = y[i] = total
    return len(methods)


@compiled
def _solve_factored_transposed(
    offsets: IntArray,
    target: Int32Array,
    probability: FloatArray,
    gamma: float,
    order: IntArray,
    rank: IntArray,
    component_offsets: IntArray,
    methods: IntArray,
    row_offsets: IntArray,
    column: Int32Array,
    entry: FloatArray,
    pivot: FloatArray,
    y: FloatArray,
    x: FloatArray,
    component: int,
) -> int:
    c = component
    while c >= 0 and (c == component or methods[c] != METHOD_DEFERRED):
        base, stop = component_offsets[c], component_offsets[c + 1]
        if methods[c] == METHOD_DIRECT:
            for i in range(base, stop):
                for e in range(row_offsets[2 * i + 1], row_offsets[2 * i + 2]):
                    x[order[column[e]]] += entry[e] * x[order[i]]
        for offset in range(stop - base):
            i = stop - 1 - offset
            node = order[i]
            if methods[c] == METHOD_DIRECT:
                x[node] /= pivot[i]
                for e in range(row_offsets[2 * i], row_offsets[2 * i + 1]):
                    x[order[column[e]]] += entry[e] * x[node]
            for e in range(offsets[node], offsets[node + 1]):
                if rank[target[e]] < base:
                    x[target[e]] += gamma * probability[e] * x[node]
        c -= 1
    return c
