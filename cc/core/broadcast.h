// Where each element of a tensor finds its value in a smaller one that broadcasts to it.
//
// Neighbouring dimensions that are both kept, or both repeated, merge into a *group*. So a gate of
// shape [1, 1, 64] beside [8, 100, 64] has two: 64 kept, and then 800 repeated.

#ifndef CC_CORE_BROADCAST_H_
#define CC_CORE_BROADCAST_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "cc/core/portability.h"

namespace keras_scan {

class Broadcast {
 public:
  static constexpr int kMaxGroups = 8;

  // The elements from some offset to the end of the innermost group.
  struct Run {
    int64_t source;  // Of its first element, in the smaller tensor.
    int64_t length;
    int64_t rounds;  // Runs from this one to the end of the next group.
  };

  // Elements of the larger tensor that read one source.
  struct Readers {
    int64_t offset, stride, count;
  };

  // The shapes have one rank, and `to` is not empty. Gives nothing if there are too many groups.
  static std::optional<Broadcast> Between(const std::vector<int64_t>& from,
                                          const std::vector<int64_t>& to);

  KS_INLINE int64_t sources() const { return sources_; }
  KS_INLINE int64_t repeats() const { return repeats_; }  // Of each source.
  KS_INLINE int64_t innermost_size() const { return groups_[0].size; }
  KS_INLINE bool keeps_innermost() const { return groups_[0].stride != 0; }

  // How many equal slabs, one after another, the larger tensor has that share no source.
  int64_t slabs() const { return groups_[count_ - 1].stride != 0 ? groups_[count_ - 1].size : 1; }

  KS_INLINE Run RunAt(int64_t offset) const {
    const int64_t place = groups_[0].TakeDigit(offset);
    Run run{place * groups_[0].stride, groups_[0].size - place, 1};
    if (count_ == 2) {  // The usual case, which needs no more division.
      return {run.source + offset * groups_[1].stride, run.length, groups_[1].size - offset};
    }
    KS_UNROLL_BY(kMaxGroups) for (int g = 1; g < kMaxGroups && g < count_; ++g) {
      const int64_t digit = groups_[g].TakeDigit(offset);
      run.source += digit * groups_[g].stride;
      if (g == 1) run.rounds = groups_[g].size - digit;
    }
    return run;
  }

  // Of the elements that read a source, those from number `repeat` on that are evenly spaced.
  KS_INLINE Readers ReadersFrom(int64_t source, int64_t repeat) const {
    Readers readers{0, 0, 1};
    int64_t span = 1;
    KS_UNROLL_BY(kMaxGroups) for (int g = 0; g < kMaxGroups && g < count_; ++g) {
      const Group& group = groups_[g];
      const int64_t digit = group.stride != 0 ? group.TakeDigit(source) : group.TakeDigit(repeat);
      if (group.stride == 0 && readers.stride == 0) {
        readers.stride = span, readers.count = group.size - digit;
      }
      readers.offset += span * digit;
      span *= group.size;
    }
    return readers;
  }

 private:
  struct Group {
    int64_t size = 1;
    int64_t stride = 0;                  // In the smaller tensor. 0 if the group is repeated.
    uint64_t reciprocal = ~uint64_t{0};  // (2^64 - 1) / size.

    // Divides `number` by the size, and gives the remainder. A real division would cost more than
    // the step that it serves. The estimate is at most 1 too small.
    KS_INLINE int64_t TakeDigit(int64_t& number) const {
      const int64_t estimate =
          static_cast<__uint128_t>(static_cast<uint64_t>(number)) * reciprocal >> 64;
      const int64_t rest = number - estimate * size;
      number = estimate + (rest >= size);
      return rest >= size ? rest - size : rest;
    }
  };

  int count_ = 0;
  int64_t sources_ = 1, repeats_ = 1;
  Group groups_[kMaxGroups];  // From the innermost.
};

}  // namespace keras_scan

#endif  // CC_CORE_BROADCAST_H_
