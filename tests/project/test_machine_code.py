"""The proxies of the CUDA kernels' speed, from their machine code and from the emulator."""

import re

import pytest

from _keras_scan.installed import BUILD, kernels
from gpu_check import machine_code, sass
from tests.support import ROOT, bazel_output, needs_cuda_build

pytestmark = pytest.mark.thorough


@needs_cuda_build
def test_no_kernel_spills_registers_on_any_architecture():
    report = bazel_output("tests/ptxas.txt").read_text()
    names = kernels().path.read_text("latin1").split("\0")
    built = {name for name in names if name.startswith("_ZN10keras_scan4cuda9ScanTiles")}
    assert len(built) >= 52  # Eleven passes on four types of float, and four on two of integer.
    for architecture in BUILD["cuda_architectures"]:
        assert built == set(
            re.findall(f"function '(.*ScanTiles.*)' for 'sm_{architecture}'", report)
        )
    spills = re.findall(r"entry function ('\w+' for '\w+').*?(\d+) bytes spill", report, re.DOTALL)
    assert [kernel for kernel, spilled in spills if spilled != "0"] == []


PLAIN_SUMS = """
#include "cc/cuda/device_scan.cuh"
#include "cc/kernels/scan/named_combiners.h"
namespace keras_scan::cuda {
using Pass = ScanPass<scan::NamedSum, float>;
constexpr int kSteps = Staging<Pass>::%s;
auto forwards = ScanPlainTiles<Pass, false, kSteps>, backwards = ScanPlainTiles<Pass, true, kSteps>;
}
"""


@pytest.fixture
def kernels_of(monkeypatch):
    monkeypatch.setenv("KERAS_SCAN_CUDA", "1")
    return machine_code.kernels_of


@needs_cuda_build
def test_a_plain_sum_meets_its_aims(kernels_of, tmp_path):
    (tmp_path / "sums.cu").write_text(PLAIN_SUMS % "kLongRun")
    forwards, backwards = kernels_of(tmp_path / "sums.cu", 90)
    for kernel in (forwards, backwards):
        assert kernel.registers <= 64 and kernel.spilled_bytes == 0
        assert kernel.widest_load_bits() == 128 and kernel.kibibytes_in_flight() >= 32
        # An element is at least read twice from shared memory, added twice and stored.
        assert 5 <= kernel.instructions_per_element() <= 25
        # It is widened, added to its carry and rounded, and the runs are joined.
        assert 3 <= kernel.float64_instructions_per_element() <= 5


@needs_cuda_build
def test_a_t4_has_room_for_three_of_its_small_tiles(kernels_of, tmp_path):
    (tmp_path / "sums.cu").write_text(PLAIN_SUMS % "kShortRun")
    assert [kernel.resident_blocks() for kernel in kernels_of(tmp_path / "sums.cu", 75)] == [3, 3]


@needs_cuda_build
@pytest.mark.parametrize("path", ["narrow", "wide"])
def test_a_cells_product_has_many_loads_in_flight(path, kernels_of):
    kernels = kernels_of(ROOT / f"cc/kernels/cell/cuda_{path}.cu", 90)
    in_flight = [
        machine_code.bytes_in_flight(k.code)
        for k in kernels
        if "float>" in k.name and "Cell<" in k.name
    ]
    assert len(in_flight) == 8 and min(in_flight) >= 128


@pytest.mark.parametrize(
    ("units", "rows", "blocks", "times"),
    [(128, 16, 16, 16), (512, 16, 64, 1), (1024, 40, 128, 1), (256, 128, 128, 4)],
)
def test_a_wide_cell_fills_the_gpu_and_then_reads_its_weights_once(units, rows, blocks, times):
    """While others are idle, a narrow block has one row, and a wide one 32 columns of 32 rows."""
    bazel_output("tests/emulator/cell_proxies")
    assert sass.count_step("lstm", units, rows) == (blocks, times * 4 * units**2 * 4)


def test_loads_are_in_flight_until_they_or_later_ones_are_needed():
    code = [
        "LDG.E R0, [R8.64]",
        "LDG.E.64 R2, [R8.64+0x10]",
        "LDG.E.128 R4, [R8.64+0x20]",  # 28 bytes.
        "FADD R1, R2, R3",  # Leaves 16.
        "LDG.E.128 R12, [R8.64+0x30]",  # 32.
        ".L_1:",
        "LDG.E R16, [R8.64+0x40]",
    ]
    assert machine_code.bytes_in_flight(code) == 32


def test_a_path_does_the_work_skips_what_it_may_and_takes_a_loop_once():
    code = [
        "@P0 EXIT",  # 1
        "@P1 BRA `(.L_1)",  # 2
        "IMAD R0, R1, R2, R3",  # Skipped.
        ".L_1:",
        "@P2 BRA `(.L_2)",  # 3
        "FADD R0, R0, R1",  # 4
        "FADD R0, R0, R1",  # 5
        "BRA `(.L_3)",  # 6
        ".L_2:",
        "FADD R0, R0, R1",  # Less work.
        ".L_3:",
        "STG.E.128 [R2.64], R4",  # 7
        "@P3 BRA `(.L_3)",  # 8
        "EXIT",  # 9
        "FADD R0, R0, R1",  # Out of reach.
        "EXIT",
    ]
    assert machine_code.path_counts(code, re.compile("FADD|STG")) == (3, 9)
