"""Whether an op's kernels may run on a GPU. cc/trial finds that out, with no TensorFlow op."""

from _keras_scan.installed import BUILD, kernels
from tf_ops._tensorflow import devices, library


def why_the_gpu_is_unserved(*ops: str) -> str | None:
    """The cause and the remedy, if these ops would now go to a GPU that fails their trials."""
    gpu = devices.gpu_of_new_ops()
    if gpu is None:
        return None
    return next(filter(None, (_verdict(op, gpu) for op in ops)), None)


def failures_of_trials() -> list[str]:
    """Every different cause, over all ops."""
    causes = (why_the_gpu_is_unserved(spec["name"]) for spec in library.SPECS.values())
    return list(dict.fromkeys(filter(None, causes)))


def _verdict(op: str, gpu: int) -> str | None:
    if BUILD["cuda"] is None:
        return (
            "It was built without CUDA. To get the kernels, reinstall it on this machine with "
            "KERAS_SCAN_CUDA=1."
        )
    if (cause := kernels().probe_gpu(op, gpu)) is None:
        return None
    architectures = ", ".join(f"sm_{n}" for n in BUILD["cuda_architectures"])
    return f"It was built with CUDA {BUILD['cuda']} for {architectures}. {cause}"
