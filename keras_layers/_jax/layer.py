"""What JAX adds to every layer."""

import functools
from typing import Any

import keras

from keras_layers._jax.refusals import refuse_export, refuse_ragged
from keras_layers._keras.private import is_exporting


class Layer(keras.layers.Layer):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if is_exporting():
            refuse_export()
        for x in keras.tree.flatten((args, kwargs)):
            refuse_ragged(x)
        return super().__call__(*args, **kwargs)

    def rematerialized_call(self, layer_call: Any, *args: Any, **kwargs: Any) -> Any:
        specs = keras.tree.map_structure(lambda x: keras.KerasTensor(x.shape, x.dtype), args[0])
        remat = super().rematerialized_call
        # As arguments, flags would be traced too.
        return lambda *args, **kwargs: remat(
            functools.partial(layer_call, *args, **kwargs), specs
        )()
