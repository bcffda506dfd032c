// What tests/project/test_trials.py sets, before it calls KerasScanProbeGpu in this library.

#include "tests/emulator/emulator.h"

extern "C" void Emulate(bool is_t4, size_t free_bytes, bool (*is_broken)(const void* kernel)) {
  emulator::Model model = is_t4 ? emulator::kT4 : emulator::kH100;
  model.free_bytes = free_bytes;
  emulator::SetModel(model);
  emulator::SetSaboteur(is_broken);
}
