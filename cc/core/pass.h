// What a traversal knows of a pass: one walk along every segment.
//
// A pass names a combiner, and says how a step is loaded into an aggregate and how the running
// aggregate is stored. Each device walks the segments and gives the pass a *site*: a vector of
// elements, with
//
//   at.first, at.last         whether the step opens or closes its segment, in the pass's direction
//   at.Load(p), at.Store(p, v)
//   at.Before(p), at.After(p) the neighbouring step in that direction, or 0 across a boundary
//   at.has_state              whether an initial state belongs to this end of the segment
//   at.LoadState(p), at.StoreState(p, v)
//   at.LoadAtState(p)         like Load, where a state belongs, for an array that is not listed
//   at.position               the step's place in its line, or in its row if there are row splits
//
// If its route skips each segment's first step, the pass's Fill is called there instead. A state
// that belongs to the first step then belongs to the skipped one too.
//
// A pass also lists its Arrays, states aside, so that a GPU can keep a tile of each on the chip.
// An array is named by the member that points to it. A null one is neither read nor written
// in device memory, though it has its tile.
//
// On a CPU, included after simd_begin.h.

#ifndef CC_CORE_PASS_H_
#define CC_CORE_PASS_H_

#include "cc/core/broadcast.h"
#include "cc/core/portability.h"
#include "cc/core/route.h"
#include "cc/core/types.h"

namespace keras_scan {

template <class C, class T>
struct PassTraits {
  using Combiner = C;
  using Element = T;
  // Whether Load and Store look at a site's place in its segment.
  static constexpr bool kSeesFirst = false;
  static constexpr bool kSeesLast = false;
  static constexpr Route::StateEnd kStateEnd = Route::kStateAtFirst;
};

// An input that may be smaller than the tensor that is walked.
template <class T>
struct Broadcasted {
  const T* data;
  const Broadcast* broadcast = nullptr;  // Null if it is not smaller. In host memory.

  // What a CPU has expanded, for the site's own step and for the one before.
  struct Window {
    const T* data;
    int64_t low;
    uint64_t starts;  // How many offsets, from `low`, a site can start at.
  };
  KS_INLINE Window Unexpanded() const { return {data, 0, broadcast ? 0 : ~uint64_t{0}}; }
  mutable Window windows[2] = {Unexpanded(), Unexpanded()};
};

// A step for each row. Beside 16-bit elements, it may be float32.
template <class T>
struct States {
  void* data = nullptr;
  bool is_wider = false;

  template <class Site>
  KS_INLINE auto Load(const Site& at) const {
    if (sizeof(T) == 2 && is_wider) return at.LoadState(static_cast<const Widened<T>*>(data));
    return at.LoadState(static_cast<const T*>(data));
  }
  template <class Site, class V>
  KS_INLINE void Store(const Site& at, V value) const {
    if (sizeof(T) == 2 && is_wider) return at.StoreState(static_cast<Widened<T>*>(data), value);
    at.StoreState(static_cast<T*>(data), value);
  }
};

// The neighbouring step that a site reads, if any.
enum Reach { kBefore = -1, kHere = 0, kAfter = 1 };

// The input is read at that one place alone, and before the output is stored. So the output may
// take the input's room.
template <auto kInput, auto kOutput, Reach kReach = kHere>
struct Replaces {};

// Read at the site, and at that neighbour.
template <auto kInput, Reach kReach = kHere>
using Reads = Replaces<kInput, nullptr, kReach>;

template <auto kOutput>
using Writes = Replaces<nullptr, kOutput>;

template <class... Arrays>
struct ArrayList {};

}  // namespace keras_scan

#endif  // CC_CORE_PASS_H_
