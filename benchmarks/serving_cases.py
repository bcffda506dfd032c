"""The benchmark's cases for serving: converted cells, streamed steps and generating text."""

import functools
import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnxruntime
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import keras_layers as kl
from benchmarks.timing import FLOOR, OURS, Case, if_installed
from examples.port_checkpoint import ported

torch, transformers = if_installed("torch"), if_installed("transformers")
layers = keras.layers

# Rows, steps, features, units, and whether every step's output is returned.
SHAPES = [
    (1, 1000, 16, 32, True),
    (1, 1000, 64, 128, True),
    (1, 1000, 256, 512, True),
    (16, 200, 64, 128, True),
    (1, 1000, 64, 128, False),
    (16, 200, 64, 128, False),
]


def cells_in_onnx() -> Iterator[Case]:
    """The floor is stock Keras's export."""
    for name, ours, stock, x in _cells():
        files = _exported(kl.export_onnx, ours), _exported(_export_stock_onnx, stock)
        yield Case(name, {side: _in_onnx(file, x) for side, file in _sides(files)})


def cells_in_litert() -> Iterator[Case]:
    """Likewise. The stock file has fixed sizes, as it would otherwise need TensorFlow's ops."""
    for name, ours, stock, x in _cells():
        export_stock = functools.partial(_export_stock_litert, shape=x.shape)
        files = _exported(kl.export_litert, ours), _exported(export_stock, stock)
        yield Case(name, {side: _in_litert(file, x) for side, file in _sides(files)})


def cells_beside_onnx() -> Iterator[Case]:
    """Our kernel in `tf.function`. The floor is ONNX Runtime's own, in stock Keras's export."""
    for name, ours, stock, x in _cells(["LSTM"]):
        native = functools.partial(tf.function(ours), tf.constant(x))
        yield Case(name, {OURS: native, FLOOR: _in_onnx(_exported(_export_stock_onnx, stock), x)})


def streamed_steps() -> Iterator[Case]:
    """The floor is the same step in a `tf.function` that knows every size."""
    cell = [kl.RaggedScan(layers.GRUCell(64), return_sequences=False), layers.Dense(9)]
    classifier = keras.Sequential([keras.Input((None, 12), ragged=True), *cell])
    small, masked = (_language_model(1000, 64, 4, mask_zero=flag) for flag in (False, True))
    for name, model, piece in [
        ("GRU(64), 1 step", classifier, tf.ones([1, 1, 12])),
        ("GRU(64), 16 rows of 20 steps", classifier, tf.ones([16, 20, 12])),
        ("4 Mamba-2 blocks of 64, 1 step", small, tf.ones([1, 1], tf.int32)),
        ("4 Mamba-2 blocks of 64, 8 masked rows of 1 step", masked, tf.ones([8, 1], tf.int32)),
    ]:
        step = kl.Streaming(model)
        inputs = [piece, *step.initial_states(len(piece))]
        calls = step, tf.function(step)
        yield Case(name, {side: functools.partial(call, inputs) for side, call in _sides(calls)})


def generating() -> Iterator[Case]:
    """The likeliest 32 tokens after a prompt of 16, with random weights. It needs transformers."""
    sizes = [(4096, 256, 4, 1), (4096, 256, 4, 8), (50288, 768, 24, 1)] if transformers else []
    for vocabulary, features, blocks, rows in sizes:
        theirs, ours = _twin_language_models(vocabulary, features, blocks)
        prompts = np.random.default_rng(0).integers(vocabulary, size=(rows, 16))
        contenders: dict[str, Callable[[], Any]] = {
            OURS: functools.partial(_generate, kl.Streaming(ours, jit_compile=True), prompts, 32),
            "without XLA": functools.partial(_generate, kl.Streaming(ours), prompts, 32),
            "PyTorch": functools.partial(_generate_in_transformers, theirs, prompts, 32),
        }
        yield Case(f"{blocks} Mamba-2 blocks of {features}, batch {rows}", contenders, 0, rounds=3)


def _sides(pair: tuple[Any, Any]) -> Iterator[tuple[str, Any]]:
    return zip((OURS, FLOOR), pair, strict=True)


def _cells(kinds: Any = ("LSTM", "GRU")) -> Iterator[tuple[str, Any, Any, np.ndarray]]:
    """Our model and a stock one with the same weights, and their input."""
    for kind, (rows, steps, features, units, is_sequence) in itertools.product(kinds, SHAPES):
        pair = (
            kl.RaggedScan(getattr(layers, f"{kind}Cell")(units), return_sequences=is_sequence),
            getattr(layers, kind)(units, return_sequences=is_sequence),
        )
        ours, stock = (keras.Sequential([keras.Input((None, features)), layer]) for layer in pair)
        stock.set_weights(ours.get_weights())
        x = np.random.default_rng(0).standard_normal((rows, steps, features), np.float32)
        stock(x[:, :1])
        yield (
            f"{kind} {features} to {units}, {rows} x {steps}" + ", last step" * (not is_sequence),
            ours,
            stock,
            x,
        )


def _exported(export: Callable[[keras.Model, str], Any], model: keras.Model) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.tflite")  # Keras insists on that for LiteRT.
        export(model, str(path))
        return path.read_bytes()


def _export_stock_onnx(model: keras.Model, path: str) -> None:
    model.export(path, "onnx", verbose=False)


def _export_stock_litert(model: keras.Model, path: str, shape: tuple[int, ...]) -> None:
    model.export(path, "litert", verbose=False, input_signature=[tf.TensorSpec(shape)])


def _in_onnx(file: bytes, x: np.ndarray) -> Callable[[], Any]:
    options = onnxruntime.SessionOptions()
    # Or its threads would keep a core busy in the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(file, options)
    return functools.partial(session.run, None, {session.get_inputs()[0].name: x})


def _in_litert(file: bytes, x: np.ndarray) -> Callable[[], Any]:
    run = Interpreter(model_content=file).get_signature_runner()
    inputs = dict.fromkeys(run.get_input_details(), x)
    return lambda: list(run(**inputs).values())


def _language_model(vocabulary: int, features: int, blocks: int, mask_zero: bool = False) -> Any:
    tokens = keras.Input((None,), dtype="int32")
    x = layers.Embedding(vocabulary, features, mask_zero=mask_zero)(tokens)
    for _ in range(blocks):
        norm = layers.RMSNormalization(epsilon=1e-5)
        norm = kl.PerStep(norm) if mask_zero else norm  # Or it would drop the mask.
        x = layers.Add()([x, kl.Mamba2()(norm(x))])
    x = layers.RMSNormalization(epsilon=1e-5)(x)
    return keras.Model(tokens, layers.Dense(vocabulary, use_bias=False)(x))


def _twin_language_models(vocabulary: int, features: int, blocks: int) -> tuple[Any, Any]:
    torch.manual_seed(0)
    sizes = {"hidden_size": features, "num_heads": features // 32, "num_hidden_layers": blocks}
    config = transformers.Mamba2Config(vocab_size=vocabulary, n_groups=1, chunk_size=16, **sizes)
    theirs = transformers.Mamba2ForCausalLM(config).eval()
    ours = _language_model(vocabulary, features, blocks)
    mixers = [layer for layer in ours.layers if isinstance(layer, kl.Mamba2)]
    for mixer, block in zip(mixers, theirs.backbone.layers, strict=True):
        weights = {name: w.numpy() for name, w in block.mixer.state_dict().items()}
        mixer.set_weights(ported(mixer, weights))
    # The norms' scales are 1 on both sides.
    ours.layers[1].set_weights([theirs.backbone.embeddings.weight.detach().numpy()])
    ours.layers[-1].set_weights([theirs.lm_head.weight.detach().numpy().T])
    return theirs, ours


def _generate(step: kl.Streaming, prompts: np.ndarray, count: int) -> np.ndarray:
    pieces, states = [prompts], step.initial_states(len(prompts))
    for _ in range(count):
        logits, *states = step([pieces[-1], *states])
        pieces.append(np.argmax(logits.numpy()[:, -1:], -1))
    return np.concatenate(pieces, 1)


def _generate_in_transformers(model: Any, prompts: np.ndarray, count: int) -> Any:
    options = {"max_new_tokens": count, "do_sample": False, "eos_token_id": None}
    return model.generate(torch.tensor(prompts), **options)
