// One call of CellScan with its gradient, and what plain loops say that they give.

#ifndef TESTS_CC_CELL_CASE_H_
#define TESTS_CC_CELL_CASE_H_

#include <string>
#include <vector>

#include "tests/cc/run_op.h"
#include "tests/cc/scan_case.h"

namespace keras_scan {

struct CellCase {
  // Draws the values and the options. `padding` steps follow the last row.
  CellCase(Random& random, std::string cell, int64_t units, const std::vector<int64_t>& lengths,
           int64_t padding = 0);

  // The results of both ops by name, or none if the device refuses the call.
  ByName<Reals> Run() const;

  void ExpectCorrect(Random& random) const;

  std::string cell, activation;
  DataType type;
  bool reverse, padded, in_place;
  int64_t units, steps, rows, gates, states;
  Reals splits, projected, kernel, bias, initial, mask, dy, d_final;

 private:
  struct Outputs {
    Reals y, final_state;
  };
  Outputs Reference() const;
  Real Loss() const;
  Reals KernelGradient(const ByName<Reals>& results) const;
};

}  // namespace keras_scan

#endif  // TESTS_CC_CELL_CASE_H_
