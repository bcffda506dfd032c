// A call of one of CTC's ops, as its kernels see it. spec.cc explains the arrays.

#ifndef CC_KERNELS_CTC_CALL_H_
#define CC_KERNELS_CTC_CALL_H_

#include <cstdint>
#include <type_traits>

#include "cc/core/call.h"
#include "cc/core/rows.h"

namespace keras_scan::ctc {

enum class Kind { kLoss, kGradient, kAlign };

struct CtcCall {
  explicit CtcCall(const Call& call);

  // Calls `visit` with the kind as a constant.
  template <class Visitor>
  void VisitKind(Visitor visit) const {
    if (kind == Kind::kLoss) visit(std::integral_constant<Kind, Kind::kLoss>());
    if (kind == Kind::kGradient) visit(std::integral_constant<Kind, Kind::kGradient>());
    if (kind == Kind::kAlign) visit(std::integral_constant<Kind, Kind::kAlign>());
  }

  Kind kind;
  int element_bytes;
  Rows rows;
  int64_t classes, blank;
  int64_t width;  // Of the labels.
  IndexArray labels;
};

// Those that the op does not have are null.
template <class T>
struct Arrays {
  explicit Arrays(const Call& call);

  const T *logits, *d_loss;
  T *loss, *d_logits;
  MutableIndexArray path;
};

}  // namespace keras_scan::ctc

#endif  // CC_KERNELS_CTC_CALL_H_
