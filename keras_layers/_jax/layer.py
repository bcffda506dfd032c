"""What JAX adds to every layer."""

import functools
from typing import Any

import keras

from keras_layers._jax.refusals import refuse_export, refuse_ragged
from keras_layers._keras.private import get_keras_mask, is_exporting, recomputed_model
from keras_layers._keras.shapes import covers


class Layer(keras.layers.Layer):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if is_exporting():
            refuse_export()
        for x in keras.tree.flatten((args, kwargs)):
            refuse_ragged(x)
        outputs = super().__call__(*args, **kwargs)
        is_masked = any(covers(get_keras_mask(y), 1) for y in keras.tree.flatten(outputs))
        if is_masked and (model := recomputed_model()):
            raise ValueError(
                f"Keras drops the mask of what `{model.name}` returns, as that model was made in a "
                "`RematScope`. Make only its layers in the scope, and the model outside it."
            )
        return outputs

    def rematerialized_call(self, layer_call: Any, *args: Any, **kwargs: Any) -> Any:
        specs = keras.tree.map_structure(lambda x: keras.KerasTensor(x.shape, x.dtype), args[0])
        remat = super().rematerialized_call
        # As arguments, flags would be traced too.
        return lambda *args, **kwargs: remat(
            functools.partial(layer_call, *args, **kwargs), specs
        )()
