// An operand or result of a trial, of any type.

#ifndef CC_TRIAL_HOST_ARRAY_H_
#define CC_TRIAL_HOST_ARRAY_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "cc/core/call.h"

namespace keras_scan::trial {

class HostArray {
 public:
  // It starts as rubbish, so that a value that is never written is seen.
  HostArray(Shape shape, Element element);

  // Sets number i to value_of(i). A complex element is two numbers.
  void Fill(const std::function<double(int64_t)>& value_of);

  // The first number that is off by more than `tolerance` times the largest finite one that is
  // expected. Integers and bytes must be equal.
  Error DifferenceFrom(const HostArray& expected, double tolerance) const;

  Buffer buffer() { return {shape_, element_, bytes_.data()}; }

 private:
  template <class Visitor>
  auto VisitNumbers(Visitor visit) const;

  Shape shape_;
  Element element_;
  std::vector<char> bytes_;
};

}  // namespace keras_scan::trial

#endif  // CC_TRIAL_HOST_ARRAY_H_
