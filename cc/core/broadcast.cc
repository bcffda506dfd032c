#include "cc/core/broadcast.h"

namespace keras_scan {

std::optional<Broadcast> Broadcast::Between(const std::vector<int64_t>& from,
                                            const std::vector<int64_t>& to) {
  Broadcast made;
  for (size_t d = to.size(); d-- > 0;) {
    if (to[d] == 1) continue;
    const bool is_kept = from[d] != 1;
    if (made.count_ == 0 || is_kept != (made.groups_[made.count_ - 1].stride != 0)) {
      if (made.count_ == kMaxGroups) return std::nullopt;
      made.groups_[made.count_++].stride = is_kept ? made.sources_ : 0;
    }
    Group& group = made.groups_[made.count_ - 1];
    group.size *= to[d];
    group.reciprocal = ~uint64_t{0} / group.size;
    (is_kept ? made.sources_ : made.repeats_) *= to[d];
  }
  return made;
}

}  // namespace keras_scan
