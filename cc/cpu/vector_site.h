// One vector of elements, as a pass of cc/core/pass.h sees it.
// Included after simd_begin.h.

#ifndef CC_CPU_VECTOR_SITE_H_
#define CC_CPU_VECTOR_SITE_H_

#include "cc/core/pass.h"
#include "cc/cpu/lane_memory.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

template <class Mask, class V, int kFields>
KS_INLINE Aggregate<V, kFields> SelectAggregate(Mask mask, Aggregate<V, kFields> yes,
                                                Aggregate<V, kFields> no) {
  KS_UNROLL for (int f = 0; f < kFields; ++f) no.field[f] = Select(mask, yes.field[f], no.field[f]);
  return no;
}

// Joins `earlier` on in the lanes of the mask. A selection costs AVX2 up to three instructions, so
// where the identity can stand in for `earlier`, it is put there by logic.
template <class C, class Mask, class V, int kFields>
KS_INLINE Aggregate<V, kFields> JoinWhere(Mask mask, Aggregate<V, kFields> earlier,
                                          Aggregate<V, kFields> later) {
  if constexpr (!C::kIdentityMayLead || kIsComplex<V> || !kMasksAreVectors) {
    return SelectAggregate(mask, C::Join(earlier, later), later);
  } else {
    Aggregate<V, kFields> identity = C::template Identity<V>();
    KS_UNROLL for (int f = 0; f < kFields; ++f) {
      earlier.field[f] = SelectByLogic(mask, earlier.field[f], identity.field[f]);
    }
    return C::Join(earlier, later);
  }
}

// Where an array's elements from `offset` on can be read. A neighbour has a window of its own.
template <bool kIsNeighbour, class T>
KS_INLINE const T* Locate(const T* array, int64_t offset, int64_t /*stride*/) {
  return array + offset;
}

template <bool kIsNeighbour, class T>
KS_INLINE const T* Locate(const Broadcasted<T>& array, int64_t offset, int64_t stride) {
  auto& window = array.windows[kIsNeighbour];
  if (HWY_UNLIKELY(static_cast<uint64_t>(offset - window.low) >= window.starts)) {
    // A site spans no more than a stage of vectors.
    constexpr int64_t kStarts = kWindowElements - kStageVectors * kMaxVectorBytes / sizeof(double);
    window.starts = kStarts;
    window.low =
        std::max<int64_t>(offset - (stride < 0 ? kStarts - kWindowMargin : kWindowMargin), 0);
    window.data = static_cast<const T*>(
        ExpandWindow(kIsNeighbour, array.data, sizeof(T), *array.broadcast, window.low));
  }
  return window.data + (offset - window.low);
}

// Its lanes all stand alike in their segment. If kIsSpaced, they lie `count` elements apart.
template <class Vector, bool kFull, bool kIsSpaced = false>
struct Site {
  using V = Vector;
  static constexpr bool kIsMarked = false;
  int64_t offset, count, stride;
  Uniform first = {false}, last = {false}, has_state = {false};
  int64_t state_offset = 0;
  V position = V(0);

  // clang-format off
  template <class Array> KS_INLINE V Load(const Array& p) const { return Read(Locate<false>(p, offset, stride)); }
  template <class Array> KS_INLINE V Beside(const Array& p, int64_t shift) const { return Read(Locate<true>(p, offset + shift, stride)); }
  template <class Array> KS_INLINE V Before(const Array& p) const { return first ? V(0) : Beside(p, -stride); }
  template <class Array> KS_INLINE V After(const Array& p) const { return last ? V(0) : Beside(p, stride); }
  template <class T> KS_INLINE void Store(T* p, V v) const { Write(v, p + offset); }

  template <class T> KS_INLINE V LoadState(const T* p) const { return has_state ? Read(p + state_offset) : V(0); }
  template <class T> KS_INLINE V LoadAtState(const T* p) const { return Load(p); }
  template <class T> KS_INLINE void StoreState(T* p, V v) const { Write(v, p + state_offset); }
  // clang-format on

  template <class T>
  KS_INLINE V Read(const T* from) const {
    if constexpr (kIsSpaced) {
      return LoadSpaced<V>(from, count);
    } else {
      return LoadLanes<V, kFull>(from, count);
    }
  }
  template <class T>
  KS_INLINE void Write(V value, T* to) const {
    if constexpr (kIsSpaced) {
      StoreSpaced(value, to, count);
    } else {
      StoreLanes<kFull>(value, to, count);
    }
  }

  // Joins what came before the site to the running aggregates of its own steps.
  template <class C, class S>
  KS_INLINE S Continue(S carry, S scanned) const {
    return C::Join(carry, scanned);
  }
};

// Where the boundaries inside a vector lie, as the lanes that each question holds for.
template <class V>
struct Cuts {
  using Mask = typename PartOf<V>::Mask;
  static constexpr int kMaxLevels = hwy::CeilLog2(PartOf<V>::kCount);

  Mask first, last;
  Mask takes_carry;
  // For Packing: whether the step before is in the vector, and whether a lane joins at each level.
  Mask has_previous = {};
  Mask joins[kMaxLevels] = {};
};

// Its lanes may be at the ends of segments, but have no state. It reads across boundaries and
// discards what it finds there, so it must not lie at the tensor's edge.
template <class V, bool kFull>
struct MarkedSite : Site<V, kFull>, Cuts<V> {
  using Cuts<V>::first, Cuts<V>::last;
  static constexpr bool kIsMarked = true;

  // clang-format off
  template <class Array> KS_INLINE V Before(const Array& p) const { return ZeroWhere(first, this->Beside(p, -this->stride)); }
  template <class T> KS_INLINE V After(const T* p) const { return ZeroWhere(last, this->Beside(p, this->stride)); }
  // clang-format on

  template <class C, class S>
  KS_INLINE S Continue(S carry, S scanned) const {
    return JoinWhere<C>(this->takes_carry, carry, scanned);
  }
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_VECTOR_SITE_H_
