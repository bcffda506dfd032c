"""Prints what the CUDA kernels' machine code, and the emulator, say about their speed.

It needs no GPU. These are proxies, and none is a measured speed. docs/gpu_testing.md explains them.
"""

import argparse
import functools
import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bazel.launcher import ROOT
from gpu_check import machine_code


def print_kernels(sources: list[Path], architecture: int) -> None:
    print(
        "| Kernel | Registers | Spilled bytes | Widest load, bits | Bytes in flight, a thread "
        "| Resident blocks | KiB in flight | Instructions an element | Float64 ones, at most |\n"
        f"|---|{'--:|' * 8}"
    )
    compile_ = functools.partial(machine_code.kernels_of, architecture=architecture)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for kernel in itertools.chain.from_iterable(map(sorted, pool.map(compile_, sources))):
            figures = [
                kernel.registers,
                kernel.spilled_bytes,
                kernel.widest_load_bits(),
                machine_code.bytes_in_flight(kernel.code),
                kernel.resident_blocks(),
                kernel.kibibytes_in_flight(),
                kernel.instructions_per_element(),
                kernel.float64_instructions_per_element(),
            ]
            cells = ["" if figure is None else f"{figure:.3g}" for figure in figures]
            print("|", " | ".join([kernel.name, *cells]), "|", flush=True)


def count_step(cell: str, units: int, rows: int) -> tuple[int, int]:
    """The blocks at work in a step's product on an emulated H100, and the weights' bytes read."""
    program = ROOT / "bazel-bin/tests/emulator/cell_proxies"
    blocks, read = subprocess.check_output([program, cell, str(units), str(rows)]).split()
    return int(blocks), int(read)


def print_cells() -> None:
    command = [sys.executable, "-m", "bazel.launcher", "build", "//tests/emulator:cell_proxies"]
    subprocess.run(command, cwd=ROOT, check=True)
    print(
        "\n| One step | Rows | Blocks at work, of 132 | MiB of weights read | Times each is read |"
    )
    print(f"|---|{'--:|' * 4}")
    cells = {"lstm": 4, "gru": 3}
    for cell, units, rows in itertools.product(cells, [128, 256, 512, 1024], [16, 64, 256]):
        blocks, read = count_step(cell, units, rows)
        times = read / (4 * cells[cell] * units**2)
        figures = f"{rows} | {blocks} | {read / 2**20:.3g} | {times:.3g}"
        print(f"| {cell.upper()} of {units} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m gpu_check.sass", description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, help="by default, every .cu file")
    parser.add_argument(
        "--architecture", type=int, choices=machine_code.MULTIPROCESSORS, default=90
    )
    options = parser.parse_args()
    sources = [source.absolute() for source in options.sources] or sorted(ROOT.glob("cc/**/*.cu"))
    print_kernels(sources, options.architecture)
    if any(source.parent.name == "cell" for source in sources):
        print_cells()


if __name__ == "__main__":
    main()
