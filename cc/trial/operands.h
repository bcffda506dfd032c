// Draws a trial's operands from an op's spec. They are the same on every run.

#ifndef CC_TRIAL_OPERANDS_H_
#define CC_TRIAL_OPERANDS_H_

#include <random>
#include <vector>

#include "cc/kernels/trial.h"
#include "cc/trial/host_array.h"

namespace keras_scan::trial {

class OperandDrawer {
 public:
  // It ignores the trial's sizes and attributes that the op does not have.
  OperandDrawer(const OpSpec& spec, const Trial& trial);

  const Attributes& attributes() const { return attributes_; }
  bool IsGiven(const Operand& operand) const;
  HostArray Draw(const Operand& operand);

 private:
  HostArray DrawData(const Operand& operand);
  std::vector<int64_t> DrawPositions(const Operand& operand, int64_t count);
  double Uniform(double low, double high);

  const Trial& trial_;
  Attributes attributes_;
  Sizes sizes_;
  std::minstd_rand random_;
};

}  // namespace keras_scan::trial

#endif  // CC_TRIAL_OPERANDS_H_
