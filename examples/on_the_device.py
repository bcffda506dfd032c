"""Streams rows through an exported step, frame by frame, with only LiteRT and NumPy.

python -m examples.on_the_device step.tflite rows.npz
"""

import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter


def classify(path: str, rows: list[np.ndarray]) -> list[int]:
    """The likeliest class after each row's last frame."""
    interpreter = Interpreter(path)
    start, step = map(interpreter.get_signature_runner, ("start", "serving_default"))
    classes = []
    for row in rows:
        states = start(batch_size=np.int32(1))
        for frame in row:
            results = step(frames=frame[None, None], **states)
            states = {name: results[f"new_{name}"] for name in states}
        classes.append(int(results["output_0"].argmax()))
    return classes


if __name__ == "__main__":
    print(*classify(sys.argv[1], list(np.load(sys.argv[2]).values())))
    assert "tensorflow" not in sys.modules
