// A *team* walks one row, whose every step is `size` entries: a CPU's thread with its vectors, or a
// GPU's block. Code that is written for one serves both. It has the type V of its vectors, and:
//
//   kLanes           a *padded* array's size is a multiple of this
//   ForEach(visit)   calls `visit` with each of the member's own vectors of entries. That gives
//                    Get(p) and Set(p, v) in padded arrays, and in others Store(p, v), Load(p) and
//                    LoadOr(p, what lies beyond). Prefetch(p, ahead) is a hint, and group() is its
//                    first entry, rounded down to kLanes
//   ForEachIndex(count, visit)   shares out any numbers among the members
//   Sum(v), Max(v)   over all lanes of the team, and SumOfMembers(x) of one float64 from each
//   Sync()           shows each member what the others have written. So do the last three
//   Leads()          whether this member is the one that does what is done once

#ifndef CC_CORE_TEAM_H_
#define CC_CORE_TEAM_H_

#include <cstddef>

#include "cc/core/portability.h"

namespace keras_scan {

namespace cpu {
// A cache line, which holds whole vectors of every target.
template <class T>
inline constexpr int kLanesOfTeam = 64 / sizeof(T);
}  // namespace cpu

// A place in a workspace.
template <class T>
KS_INLINE T* At(void* workspace, size_t bytes) {
  return reinterpret_cast<T*>(static_cast<char*>(workspace) + bytes);
}

}  // namespace keras_scan

#endif  // CC_CORE_TEAM_H_
