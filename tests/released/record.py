"""Records what this version saves and declares, for every later version to be tested against.

    python -m tests.released.record

It adds a folder named after the version, and never changes one that exists. Copy today's
`every_layer_model` into models.py with it.
"""

import inspect
import json
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from google.protobuf import json_format
from tensorflow.python.framework import op_def_registry

import keras_layers as kl
import tf_ops
from tests import modes
from tests.layers.catalogue import FEATURES, dense_model, every_layer_model
from tests.support import gradient, ragged, random_rows

FOLDER = Path(__file__).parent


def signatures():
    """For each public name, each parameter's name, kind and default."""
    return {
        f"{package.__name__}.{name}": [
            [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
            for p in inspect.signature(
                member.__init__ if inspect.isclass(member) else member
            ).parameters.values()
        ]
        for package in (tf_ops, kl)
        for name in package.__all__
        for member in [getattr(package, name)]
    }


def op_definitions():
    return {op: json_format.MessageToDict(op_def_registry.get(op)) for op in modes.OPS}


def every_op(x):
    def forward(x):
        ids = [0, 0, 1, 1, 1, 2]
        scans = [
            getattr(tf_ops, name)(x, 0, True, True, segment_ids=ids)
            for name in ("cumsum", "cumprod")
        ]
        scans += [getattr(tf_ops, name)(x) for name in ("cummax", "cummin", "cumlogsumexp")]
        h = tf_ops.linear_recurrence(x, tf.add_n(scans), 0, initial_state=x[0])
        return tf_ops.select_channels(h, [3, 0, -1])

    return tf.concat([forward(x), gradient(forward, x)], 1)


def main():
    folder = FOLDER / tf_ops.build_info()["version"]
    folder.mkdir()
    keras.utils.set_random_seed(0)
    dense, rows = (
        np.stack(random_rows([6] * 2, FEATURES + 1)),
        ragged(random_rows([3, 0, 5], FEATURES + 1)),
    )
    data = {"dense": dense, "values": rows.values, "row_splits": rows.row_splits}

    model = every_layer_model(ragged=True)
    model.compile("adam", kl.RaggedLoss("mse"), metrics=[kl.RaggedMetric("mae")])
    model.fit(rows, np.ones((3, 3)), verbose=0)
    model.save(folder / "ragged.keras")
    model.save_weights(folder / "ragged.weights.h5")
    kl.export_saved_model(model, folder / "ragged")
    data["ragged_output"] = model(rows)

    model = dense_model()
    model.save(folder / "dense.keras")
    data["dense_output"] = model(dense)

    module = tf.Module()
    module.serve = tf.function(every_op, input_signature=[tf.TensorSpec([6, FEATURES + 1])])
    tf.saved_model.save(module, folder / "ops")
    data["ops_output"] = module.serve(dense[0])

    np.savez(folder / "data.npz", **data)
    (folder / "api.json").write_text(
        json.dumps({"signatures": signatures(), "ops": op_definitions()}, indent=1) + "\n"
    )


if __name__ == "__main__":
    main()
