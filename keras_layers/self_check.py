"""Compares every op and gradient, and a small model's training, between a GPU and the CPU.

The exit status is 0 if all agree, and 1 if not, or if nothing could be compared.
"""

import argparse
import platform
import sys
import textwrap
from collections.abc import Iterable

import keras
import tensorflow as tf

import tf_ops
from keras_layers._backend import ON_TENSORFLOW
from keras_layers._self_check import cells, fits, ops
from keras_layers._self_check.comparison import Comparison
from tf_ops._dispatch.trial import failures_of_trials

__all__ = ["main"]


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m keras_layers.self_check", description=__doc__)
    parser.parse_args(arguments)
    if not ON_TENSORFLOW:
        print(
            "This checks the TensorFlow backend. For JAX, run `python -m gpu_check` in a checkout."
        )
        return 1
    _print_installation()
    if not tf.config.list_logical_devices("GPU"):
        print(
            "TensorFlow sees no GPU, so nothing was checked. If this machine has one, install "
            "'tensorflow[and-cuda]' and see that `nvidia-smi` works."
        )
        return 1
    if causes := failures_of_trials():
        print("keras-scan cannot use this GPU, so nothing more was checked.", *causes, sep="\n")
        return 1
    return _compare_with("GPU:0")


def _print_installation() -> None:
    build = tf_ops.build_info()
    kernels = f"CUDA {build['cuda']}, {build['simd']}" if build["native"] else "portable build"
    print(f"keras-scan {build['version']} ({kernels})")
    print(f"TensorFlow {tf.__version__}, Keras {keras.__version__}")
    print(f"Python {platform.python_version()}, {platform.platform()}")
    for number, gpu in enumerate(tf.config.get_visible_devices("GPU")):
        details = tf.config.experimental.get_device_details(gpu)
        capability = ".".join(map(str, details.get("compute_capability", "?")))
        print(f"GPU:{number} {details.get('device_name')}, compute capability {capability}")


def _compare_with(gpu: str) -> int:
    tf.config.experimental.enable_tensor_float_32_execution(False)  # It rounds matrix products.
    checks = {name: list(ops.comparisons(op)) for name, op in ops.OPS.items()} | {
        "fused cells": cells.comparisons(),
        "fit on padded data": fits.comparisons(is_ragged=False, uses_xla=False),
        "fit on padded data, with XLA": fits.comparisons(is_ragged=False, uses_xla=True),
        "fit on ragged data": fits.comparisons(is_ragged=True, uses_xla=False),
    }
    failed = 0
    for name, comparisons in checks.items():
        if failures := list(_failures(comparisons, gpu)):
            failed += 1
            print(f"FAILED  {name}: {len(failures)} of {len(comparisons)} cases. {failures[0]}")
        else:
            print(f"ok      {name}")
        sys.stdout.flush()  # A GPU fault may end the process.
    print(f"{len(checks) - failed} passed, {failed} failed")
    return int(failed > 0)


def _failures(comparisons: list[Comparison], gpu: str) -> Iterable[str]:
    for comparison in comparisons:
        try:
            comparison.run(gpu)
        except Exception as error:
            yield textwrap.shorten(f"({comparison.name}) {type(error).__name__}: {error}", 400)


if __name__ == "__main__":
    sys.exit(main())
