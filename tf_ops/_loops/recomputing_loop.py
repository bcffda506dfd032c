"""A graph loop whose gradient keeps only the carries, and recomputes each step.

A loop's usual gradient stacks every intermediate, which XLA gets wrong if their sizes vary. Here
the gradient is another such loop, so every order of derivative is exact.

Take the step `h = h * sum(group) + w` over the groups [2] and [1, 3], from h = 1 with w = 5. The
carry is h, the groups are an input series, and w is shared. The history is all that is kept:

    step   history   group    new h
    0      1         [2]      7
    1      7         [1, 3]   33

The gradient of the final h is a loop in the other direction, whose carry is dh. The history and
the groups are its inputs. Each step runs the forward step again, under a tape. It writes the
group's gradient as an output, and gives w's as a term of a sum:

    step   dh   reads        writes   term   new dh
    1      1    7, [1, 3]    [7, 7]   1      4
    0      4    1, [2]       [4]      4      8

So the first h has the gradient 8, the groups have [4] and [7, 7], and w has 5.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_ops._loops.series import Blank, ListSum, ListWriter, ScatterSum, ScatterWriter, Series
from tf_ops._tensorflow import private
from tf_ops._tensorflow.arguments import Tensors
from tf_ops._tensorflow.assertions import assert_under_xla, require
from tf_ops._tensorflow.graphs import in_this_graph, may_be_vectorized

# (carry, this step's inputs, shared tensors) -> (carry, this step's outputs, terms of the sums)
# A term may be a tf.IndexedSlices, or None for 0.
Step = Callable[[Tensors, Tensors, Tensors], tuple[Tensors, Tensors, Tensors]]


class Loop(NamedTuple):
    step: Step
    count: tf.Tensor
    reverse: bool
    # Known from the forward pass: a compiled function's gradient may be traced outside it.
    is_compiled: bool

    def run(
        self,
        carry: Tensors,
        inputs: list[Series],
        shared: Tensors,
        outputs: list[Blank],
        sums: Tensors,
    ) -> tuple[Tensors, Tensors, Tensors]:
        """Returns the final carry, the `outputs` that the steps wrote, and `sums` with their terms.

        `shared` may hold variable handles.
        """
        loop, *operands = in_this_graph((self, carry, inputs, shared, sums))
        carry, inputs, shared, sums = operands
        # A tape that saw the loop would make it stack its intermediates.
        results = loop._forward(outputs, *tf.nest.map_structure(_untaped, operands))
        # A variable's gradient arrives through a read of it.
        shared_values = [private.value_of(tensor) for tensor in shared]
        sources = carry + [series.values for series in inputs] + shared_values

        def attach(*_: tf.Tensor) -> tuple[Tensors, Callable[..., Tensors]]:
            return [tf.stop_gradient(leaf) for leaf in tf.nest.flatten(results)], gradient

        def gradient(*cotangents: Any) -> Tensors:
            filled = list(map(_dense_or_zeros, cotangents, tf.nest.flatten(attached)))
            d_final, d_outputs, d_sums, d_history = tf.nest.pack_sequence_as(results, filled)
            # The history must be the attached one, for the next order of derivative to reach it.
            *_, history = attached
            closure = list(map(private.savable, shared))
            d_series = [
                Series(d, blank.splits) for blank, d in zip(outputs, d_outputs, strict=True)
            ]
            d_carry, d_inputs, d_shared = loop._backward(
                history,
                inputs,
                closure,
                d_final,
                d_series + list(map(Series, d_history)),
                d_sums,
                shared_values,
            )
            gradients = _floats(d_carry) + d_inputs + d_shared
            return _if_unchanged(gradients, closure, shared_values, self.is_compiled)

        attached = results
        if _floats(sources) and tf.nest.flatten(results):
            attached = tf.nest.pack_sequence_as(
                results, tf.custom_gradient(attach)(*_floats(sources))
            )
        return attached[0], attached[1], attached[2]

    def _forward(
        self,
        outputs: list[Blank],
        carry: Tensors,
        inputs: list[Series],
        shared: Tensors,
        sums: Tensors,
    ) -> tuple[Tensors, Tensors, Tensors, Tensors]:
        """Runs the steps, and also returns the history: the carry that each one got."""
        history = [Blank.stack_of(leaf, tf.shape(leaf), self.count, None) for leaf in carry]
        avoids_lists = self.is_compiled or may_be_vectorized()
        writers = [(ScatterWriter if avoids_lists else ListWriter)(b) for b in outputs + history]
        adders = [(ScatterSum if avoids_lists else ListSum)(zeros) for zeros in sums]

        def body(done: tf.Tensor, carry: Tensors, drafts: Tensors, totals: list[Tensors]) -> Any:
            index = self.count - 1 - done if self.reverse else done
            new_carry, parts, terms = self.step(carry, [s.read(index) for s in inputs], shared)
            updates = zip(writers, drafts, parts + carry, strict=True)
            return (
                done + 1,
                list(map(_shaped_as, new_carry, carry)),
                [writer.write(draft, index, part) for writer, draft, part in updates],
                [
                    total if term is None else list(map(_shaped_as, adder.add(total, term), total))
                    for adder, total, term in zip(adders, totals, terms, strict=True)
                ],
            )

        drafts = [writer.start(self.count) for writer in writers]
        start = (0, carry, drafts, [adder.start() for adder in adders])
        _, final, drafts, totals = tf.while_loop(lambda done, *_: done < self.count, body, start)
        written = [writer.finish(draft) for writer, draft in zip(writers, drafts, strict=True)]
        sums = [adder.finish(total) for adder, total in zip(adders, totals, strict=True)]
        return final, written[: len(outputs)], sums, written[len(outputs) :]

    def _backward(
        self,
        history: Tensors,
        inputs: list[Series],
        shared: Tensors,
        d_final: Tensors,
        d_series: list[Series],
        d_sums: Tensors,
        shared_values: Tensors,
    ) -> tuple[Tensors, Tensors, Tensors]:
        """Runs the adjoint loop. Only the carry's gradients include those of integers."""

        def step(
            d_carry: Tensors, parts: Tensors, all_shared: Tensors
        ) -> tuple[Tensors, Tensors, Tensors]:
            carry, x, d_parts = _cut(in_this_graph(parts), len(history), len(inputs))
            own, d_terms = _cut(in_this_graph(all_shared), len(shared))
            watched = [
                leaf for leaf, value in zip(own, shared_values, strict=True) if _is_float(value)
            ]
            sources = _floats(carry + x) + watched
            with private.tape_in_gradient(sources) as tape:
                new_carry, y, terms = self.step(carry, x, own)
                terms, d_terms = _as_tensors(terms, d_terms)
                # One tensor may be returned twice, and the carry is also an output, to the history.
                results = [tf.identity(leaf) for leaf in new_carry + y + carry + terms]
            found = tape.gradient(_floats(results), sources, _floats(d_carry + d_parts + d_terms))
            d_floats, d_x, d_own = _cut(found, len(_floats(carry)), len(_floats(x)))
            d_floats = list(map(_dense_or_zeros, d_floats, _floats(carry)))
            d_x = list(map(_dense_or_zeros, d_x, _floats(x)))
            return [d_floats.pop(0) if _is_float(d) else d for d in d_carry], d_x, d_own

        return self._replace(step=step, reverse=not self.reverse).run(
            d_final,
            [*map(Series, history), *inputs, *d_series],
            shared + d_sums,
            [Blank.like(s) for s in inputs if _is_float(s.values)],
            [tf.zeros_like(value) for value in _floats(shared_values)],
        )


def _as_tensors(terms: list[Any], d_sums: Tensors) -> tuple[Tensors, Tensors]:
    """The terms that there are, and their gradients. A sparse term counts by its rows."""
    pairs = [
        (term.values, tf.gather(d_sum, term.indices))
        if isinstance(term, tf.IndexedSlices)
        else (term, d_sum)
        for term, d_sum in zip(terms, d_sums, strict=True)
        if term is not None
    ]
    return [term for term, _ in pairs], [d_term for _, d_term in pairs]


def _if_unchanged(
    gradients: Tensors, shared: Tensors, values_then: Tensors, is_compiled: bool
) -> Tensors:
    """Steps are recomputed from the variables as they are now, so those must not have changed."""
    same = []
    for handle, then in zip(shared, values_then, strict=True):
        if handle is not then:
            now = private.value_of(handle)
            same.append(
                tf.reduce_all(
                    tf.equal(now, then) | (tf.not_equal(now, now) & tf.not_equal(then, then))
                )
            )
    if not same:
        return gradients
    unchanged = tf.reduce_all(same)
    rule = (
        "A variable that `fn` reads was updated between `scan_groups` and its gradient, which runs "
        "the steps again. Take the gradient first."
    )
    if is_compiled:  # The portable build cannot raise there.
        assert_under_xla(unchanged, rule)
        return [tf.where(unchanged, gradient, np.nan) for gradient in gradients]
    return [require(gradient, unchanged, rule, "a changed variable") for gradient in gradients]


def _untaped(tensor: tf.Tensor | None) -> tf.Tensor | None:
    return None if tensor is None else private.untaped(tensor)


def _is_float(tensor: tf.Tensor) -> bool:
    return bool(tensor.dtype.is_floating or tensor.dtype.is_complex)


def _floats(tensors: Tensors) -> Tensors:
    return list(filter(_is_float, tensors))


def _cut(items: Tensors, *sizes: int) -> list[Tensors]:
    """Parts of the given sizes, and the rest."""
    edges = [0, *np.cumsum(sizes), len(items)]
    return [items[begin:end] for begin, end in itertools.pairwise(edges)]


def _dense_or_zeros(gradient: Any, like: tf.Tensor) -> tf.Tensor:
    return (
        tf.zeros_like(like)
        if gradient is None
        else _shaped_as(tf.convert_to_tensor(gradient), like)
    )


def _shaped_as(tensor: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    tensor.set_shape(like.shape)
    return tensor
