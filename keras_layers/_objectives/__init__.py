"""Losses and metrics over real steps. Each backend has its own way to hand them those."""

from typing import TYPE_CHECKING

from keras_layers._backend import ON_TENSORFLOW

if TYPE_CHECKING or ON_TENSORFLOW:
    from keras_layers._objectives import on_tensorflow as on_backend
else:
    from keras_layers._objectives import on_jax as on_backend

__all__ = ["on_backend"]
