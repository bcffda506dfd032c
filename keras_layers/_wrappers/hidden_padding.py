"""Calls a stock layer or model on a padded sequence, so that each row gets what it would alone."""

import contextlib
import functools
import weakref
from collections.abc import MutableMapping
from typing import Any

import keras
import ml_dtypes
from keras import ops

from _keras_scan.dtypes import is_float
from keras_layers._backend import backend
from keras_layers._keras.private import (
    get_keras_mask,
    graph_of,
    leaving_no_node,
    run_graph,
    set_keras_mask,
)
from keras_layers._sequences.values import Tensor, dtype_of, is_dense, keep_where

_L = keras.layers
_MAXIMA = (_L.MaxPooling1D, _L.GlobalMaxPooling1D)
_CONVOLUTIONS = (_L.Conv1D, _L.DepthwiseConv1D, _L.SeparableConv1D, _L.Conv1DTranspose)
_TRIAL_LENGTH = 1009  # No other axis is likely to have it.
_plans: MutableMapping[keras.Model, list[Any]] = weakref.WeakKeyDictionary()


def needs_help(layer: keras.layers.Layer, x: Any) -> bool:
    """Whether `x` is one padded sequence, and the layer would misread its padding or mask."""
    mask = get_keras_mask(x) if is_dense(x) else None
    if mask is None or len(mask.shape) != 2:
        return False
    if (graph := graph_of(layer)) is not None:
        ranks = [len(declared.shape) for declared in graph.inputs]
        return ranks == [len(x.shape)] and layer.activity_regularizer is None
    is_pooling = type(layer) in (*_MAXIMA, _L.AveragePooling1D)
    is_windowed = is_pooling or type(layer) in _CONVOLUTIONS
    return type(layer) is _L.Softmax or (is_windowed and layer.data_format == "channels_last")


def call_helped(layer: keras.layers.Layer, x: Tensor, training: bool | None) -> Any:
    is_real, guards = get_keras_mask(x), backend.guards
    if (graph := graph_of(layer)) is not None:
        return _run_cleaning(graph, ops.cast(x, graph.inputs[0].dtype), is_real, training)
    if type(layer) in _CONVOLUTIONS:
        return backend.keeping_logits(
            functools.partial(guards.cut_like, x), layer(guards.never_empty(x))
        )
    if type(layer) is _L.AveragePooling1D:  # At a row's end, it averages only what is there.
        shares = layer(ops.expand_dims(ops.cast(is_real, x.dtype), -1))
        return layer(keep_where(is_real, x)) / ops.maximum(shares, 1 / layer.pool_size[0])
    # A softmax would line a mask up with its last axes, so these get none.
    is_over_time = type(layer) in _MAXIMA or 1 in [
        axis % len(x.shape) for axis in keras.tree.flatten(layer.axis)
    ]
    is_empty = ~ops.any(is_real, 1, keepdims=True)
    if is_over_time and guards.may_be_converted():
        floor = guards.lowest_of if type(layer) in _MAXIMA else guards.negligible_beside
        return guards.unquantized(lambda x: layer(keep_where(is_real | is_empty, x, floor(x))), x)
    limits = ml_dtypes.finfo if is_float(dtype_of(x)) else ml_dtypes.iinfo
    return layer(keep_where(is_real | is_empty, x, limits(dtype_of(x)).min if is_over_time else 0))


def _run_cleaning(graph: keras.Model, x: Tensor, is_real: Tensor, training: Any) -> Any:
    """Before each layer, the padding is zeros and has its mask again."""
    plan = iter(_arguments_with_steps(graph, x))

    def cleaned(argument: Any, has_steps: bool) -> Any:
        if not (has_steps and is_dense(argument)):
            return argument
        own, clean = get_keras_mask(argument), keep_where(is_real, argument)
        set_keras_mask(clean, is_real if own is None else keep_where(is_real, own))
        return clean

    def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
        if (have_steps := next(plan, None)) is not None:
            args, kwargs = keras.tree.map_structure(cleaned, (args, kwargs), have_steps)
        if len(args) == 1 and not kwargs and needs_help(operation, args[0]):
            return call_helped(operation, args[0], training)
        if training is not None and isinstance(operation, keras.layers.Layer):
            kwargs = {"training": training} | kwargs
        return operation(*args, **kwargs)

    return run_graph(graph, x, call)


def _arguments_with_steps(graph: keras.Model, x: Tensor) -> list[Any]:
    """For each of its calls in turn, which of the arguments have the steps of `x` on axis 1."""
    plan = []

    def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
        plan.append(keras.tree.map_structure(_has_trial_length, (args, kwargs)))
        with leaving_no_node(operation):
            return operation(*args, **kwargs)

    if graph not in _plans:
        with contextlib.suppress(Exception):  # It need not take this length.
            spec = keras.KerasTensor((None, _TRIAL_LENGTH, *x.shape[2:]), dtype_of(x))
            run_graph(graph, spec, call)
        _plans[graph] = plan
    return _plans[graph]


def _has_trial_length(argument: Any) -> bool:
    return isinstance(argument, keras.KerasTensor) and argument.shape[1:2] == (_TRIAL_LENGTH,)
