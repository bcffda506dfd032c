// How a pass uses each of its arrays. An array is named by the member that points to it.

#ifndef CC_CORE_ARRAYS_H_
#define CC_CORE_ARRAYS_H_

namespace keras_scan {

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

#endif  // CC_CORE_ARRAYS_H_
