"""Prints what each CUDA kernel's machine code for an H100 says about its speed. Needs no GPU.

These are proxies, and none is a measured speed. docs/gpu_testing.md explains the columns.
"""

import argparse
import functools
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from bazel import conda, cuda_toolkit
from bazel.launcher import ROOT

ARCHITECTURE = 90
# Of one multiprocessor. Each block also takes 1 KiB of shared memory for itself.
REGISTERS, SHARED_BYTES, MAX_THREADS = 65536, 228 * 1024, 2048
SCAN_THREADS = 256

_RESOURCES = re.compile(
    r"entry function '(?P<symbol>\w+)'.*?(?P<spills>\d+) bytes spill stores"
    r".*?Used (?P<registers>\d+) registers(?:[^\n]*?(?P<shared>\d+) bytes smem)?",
    re.DOTALL,
)
_GLOBAL_LOAD = re.compile(r"\bLDG(STS)?\.\S*")
# What a full tile cannot leave out: its copies, its arithmetic and its barriers.
_WORK = re.compile(r"\b((LDGSTS|STG)\.\S*128|F(ADD|MUL|FMA|MNMX|SETP)|F2F|BAR)\b")


class Kernel(NamedTuple):
    name: str
    registers: int
    spilled_bytes: int
    shared_bytes: int
    code: list[str]  # Instructions, and labels that end in a colon.

    def widest_load_bits(self) -> int:
        loads = [found[0] for line in self.code if (found := _GLOBAL_LOAD.search(line))]
        return max(
            (128 if "128" in load else 64 if "64" in load else 32 for load in loads), default=0
        )

    def run(self) -> tuple[int, int] | None:
        """The steps that a thread scans, and the bytes that it reads for each. None if no scan."""
        sizes = re.fullmatch(r"Scan\w*Tiles<.*, (\d+), (\d+)>", self.name)
        return (int(sizes[1]), int(sizes[2])) if sizes else None

    def kibibytes_in_flight(self) -> float | None:
        """Of the tiles of all the blocks that a multiprocessor has room for."""
        if not (run := self.run()):
            return None
        blocks = min(
            REGISTERS // (SCAN_THREADS * -(-self.registers // 8) * 8),
            SHARED_BYTES // (self.shared_bytes + 1024),
            MAX_THREADS // SCAN_THREADS,
        )
        return blocks * SCAN_THREADS * run[0] * run[1] / 1024

    def instructions_per_element(self) -> float | None:
        """None unless a run is unrolled whole, since a loop's count is not in the code."""
        run = self.run()
        return path_length(self.code) / run[0] if run and "Plain" in self.name else None


def path_length(code: list[str]) -> int:
    """The instructions on the shortest path that does the most work, and takes each loop once."""
    labels = {line[:-1]: place for place, line in enumerate(code) if line.endswith(":")}
    # From each place to the end: the work done, negated, and the instructions.
    best: dict[int, tuple[int, int]] = {}
    for place, line in reversed(list(enumerate(code))):
        jump = re.search(r"\bBRA\S* .*`\((\S+)\)", line)
        exits = re.search(r"\bEXIT\b", line)
        always = (jump or exits) and not line.startswith("@") and not re.search(r"\bU?[PR]\d", line)
        options = [] if always or place + 1 not in best else [best[place + 1]]
        if jump and labels[jump[1]] in best:
            options.append(best[labels[jump[1]]])
        if exits:
            options.append((0, 0))
        if options:
            work, length = min(options)
            best[place] = (work - bool(_WORK.search(line)), length + (not line.endswith(":")))
    return best[0][1]


@functools.cache
def _nvcc() -> list[str]:
    toolkit = cuda_toolkit.choose() or sys.exit("No nvcc was found. Set KERAS_SCAN_CUDA=1.")
    # The last flag asks for PTX too, which a cubin cannot hold.
    return cuda_toolkit.nvcc_command({**toolkit, "architectures": [ARCHITECTURE]})[:-1]


def _output(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, stderr=subprocess.STDOUT, text=True)


def kernels_of(source: Path) -> list[Kernel]:
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "kernels.cubin")
        report = _output(*_nvcc(), "-Xptxas=-v", "-cubin", source, "-o", cubin)
        if not _RESOURCES.search(report):
            return []
        listing = _output(conda.fetch("nvdisasm") / "bin/nvdisasm", "-c", cubin)
    parts = re.split(r"^\.text\.(\w+):$", listing, flags=re.MULTILINE)
    bodies = dict(zip(parts[1::2], parts[2::2], strict=True))
    return [
        Kernel(
            _short_name(found["symbol"]),
            int(found["registers"]),
            int(found["spills"]),
            int(found["shared"] or 0),
            [
                label or instruction
                for label, instruction in re.findall(
                    r"^(\.L\w+:)|^\s+/\*\w+\*/\s+(.*?) *;", bodies[found["symbol"]], re.MULTILINE
                )
            ],
        )
        for found in _RESOURCES.finditer(report)
    ]


def _short_name(symbol: str) -> str:
    name = re.sub(r"^void |\(anonymous namespace\)::|\w+::", "", _output("c++filt", symbol))
    return name.partition("(")[0].replace(" >", ">")


def main() -> None:
    parser = argparse.ArgumentParser("python -m gpu_check.sass", description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, default=sorted(ROOT.glob("cc/**/*.cu")))
    sources = [source.absolute() for source in parser.parse_args().sources]
    print(
        "| Kernel | Registers | Spilled bytes | Widest load, bits | KiB in flight "
        "| Instructions an element |\n|---|--:|--:|--:|--:|--:|"
    )
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for kernels in pool.map(kernels_of, sources):
            for kernel in sorted(kernels):
                figures = [
                    kernel.registers,
                    kernel.spilled_bytes,
                    kernel.widest_load_bits(),
                    kernel.kibibytes_in_flight(),
                    kernel.instructions_per_element(),
                ]
                cells = ["" if figure is None else f"{figure:.3g}" for figure in figures]
                print("|", " | ".join([kernel.name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
