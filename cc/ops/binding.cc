// TensorFlow's headers take ten times as long to compile as these files do, so they share one unit.

#include "cc/ops/assertion.cc"
#include "cc/ops/kernels.cc"
#include "cc/ops/lowering.cc"
#include "cc/ops/op_defs.cc"
#include "cc/ops/padding.cc"
