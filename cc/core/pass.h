// What a traversal knows of a pass: one walk along every segment.
//
// A pass names a combiner, and says how a step is loaded into a summary and how the running summary
// is stored. Each device walks the segments and gives the pass a *site*: a vector of elements, with
//
//   at.first, at.last         whether the step opens or closes its segment, in the pass's direction
//   at.Load(p), at.Store(p, v)
//   at.Before(p), at.After(p) the neighbouring step in that direction, or 0 across a border
//   at.has_state              whether an initial state belongs to this end of the segment
//   at.LoadState(p), at.StoreState(p, v)
//
// If its route skips each segment's first step, the pass's Fill is called there instead.
//
// A pass also lists its Arrays, states aside, so that a GPU can keep a tile of each on the chip.
// An array is named by the member that points to it.

#ifndef CC_CORE_PASS_H_
#define CC_CORE_PASS_H_

#include "cc/core/portability.h"

namespace keras_scan {

template <class C, class T>
struct PassTraits {
  using Combiner = C;
  using Element = T;
  // Whether Load and Store look at a site's place in its segment.
  static constexpr bool kSeesFirst = false;
  static constexpr bool kSeesLast = false;
  static constexpr bool kHasState = false;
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
