// For each channel of a selection's result, the input channels that it comes from.

#ifndef CC_KERNELS_SELECTION_CPU_CHANNEL_MAP_H_
#define CC_KERNELS_SELECTION_CPU_CHANNEL_MAP_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cc/kernels/selection/call.h"

namespace keras_scan::selection {

// Linked lists that end in -1. Only the gradient of repeated indices has lists longer than one.
struct ChannelMap {
  static size_t WorkspaceBytes(const SelectionCall& call) {
    return (call.result_channels() + call.input_channels() * call.is_gradient) * sizeof(int64_t);
  }

  // The indices must be in range.
  ChannelMap(const SelectionCall& call, void* workspace)
      : first(static_cast<int64_t*>(workspace)), next(first + call.result_channels()) {
    std::fill_n(first, call.result_channels(), -1);
    for (int64_t k = call.indices.size - 1; k >= 0; --k) {
      const int64_t channel = call.Channel(k);
      if (call.is_gradient) {
        next[k] = first[channel];
        sums |= next[k] >= 0;
        first[channel] = k;
      } else {
        first[k] = channel;
      }
    }
  }

  int64_t* first;  // By result channel.
  int64_t* next;   // By input channel, if `sums`.
  bool sums = false;
};

}  // namespace keras_scan::selection

#endif  // CC_KERNELS_SELECTION_CPU_CHANNEL_MAP_H_
