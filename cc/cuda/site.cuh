// One pack of elements, as a pass of cc/core/passes.h sees it.

#ifndef CC_CUDA_SITE_CUH_
#define CC_CUDA_SITE_CUH_

#include "cc/core/route.h"
#include "cc/cuda/marks.cuh"
#include "cc/cuda/pack.cuh"

namespace keras_scan::cuda {

// The place of a pack's lane 0. It may lie outside the tensor.
struct Cell {
  int64_t step, channel;

  KS_INLINE bool IsStepOf(const View& view) const { return step >= 0 && step < view.steps(); }
  KS_INLINE int64_t OffsetIn(const View& view) const { return step * view.inner + channel; }
};

// Lanes are in memory order. They are consecutive steps if kAlongLength, or else channels.
template <class Vector, bool kAlongLength>
struct Site {
  using V = Vector;
  static constexpr int kLanes = V::kCount;

  __device__ __forceinline__ Site(const Route& route, Marks marks, Cell cell)
      : offset(cell.OffsetIn(route.view)), stride(route.stride()) {
    const View& view = route.view;
    const int64_t left = kAlongLength ? view.steps() - cell.step : view.inner - cell.channel;
    const bool exists = cell.IsStepOf(view) && left > 0;
    const LaneMask valid{exists ? (1u << (left < kLanes ? left : kLanes)) - 1 : 0};
    const uint32_t around = cell.IsStepOf(view) ? marks.Around(cell.step) : 0;
    const auto border = [around](int bit) {
      return LaneMask{kAlongLength ? around >> bit : 0 - (around >> bit & 1)};
    };
    const LaneMask opens = border(route.reverse ? 2 : 1);
    first = route.skips_first ? border(route.reverse ? 3 : 0).Without(opens) : opens;
    last = border(route.reverse ? 1 : 2);
    restarts = LaneMask{(1u << kLanes) - 1} & (opens | first);
    skipped = route.skips_first ? valid & opens : LaneMask{0};
    active = valid.Without(skipped);
  }

  // Looks up the initial states of the lanes that have one.
  __device__ __forceinline__ void FindStates(const Route& route, Cell cell) {
    const auto [step, channel] = cell;
    const LaneMask ends = active & (route.state_end == Route::kStateAtFirst ? first : last);
    if (route.state_end == Route::kNoState || !Any(ends)) return;
    const View& view = route.view;
    KS_NO_UNROLL for (int i = 0; i < (kAlongLength ? kLanes : 1); ++i) {
      if (!ends[i]) continue;
      const int64_t line = (step + i) / view.length, position = step + i - line * view.length;
      if (!route.HasStateAt(position, route.borders.LiveLength(view))) continue;
      has_state = kAlongLength ? has_state | LaneMask{1u << i} : active;
      const int64_t row = line * route.borders.rows() + route.borders.RowAt(position);
      KS_UNROLL for (int j = 0; j < (kAlongLength ? kLanes : 1); ++j) {
        if (j == i) state_offsets[j] = row * view.inner + channel;
      }
    }
  }

  KS_INLINE Site SkippedLanes() const {
    Site site = *this;
    site.active = skipped;
    return site;
  }

  // clang-format off
  template <class T> KS_INLINE V Load(const T* p) const { return LoadPack<V>(p + offset, active); }
  template <class T> KS_INLINE V Before(const T* p) const { return LoadPack<V>(p + offset - stride, active.Without(first)); }
  template <class T> KS_INLINE V After(const T* p) const { return LoadPack<V>(p + offset + stride, active.Without(last)); }
  template <class T> KS_INLINE void Store(T* p, V v) const { StorePack(v, p + offset, active); }
  // clang-format on

  template <class T>
  KS_INLINE V LoadState(const T* p) const {
    V state(0);
    KS_UNROLL for (int i = 0; i < kLanes; ++i) {
      if (has_state[i]) state.lane[i] = Convert<typename V::Scalar>(p[StateOffset(i)]);
    }
    return state;
  }
  template <class T>
  KS_INLINE void StoreState(T* p, V state) const {
    KS_UNROLL for (int i = 0; i < kLanes; ++i) {
      if (has_state[i]) p[StateOffset(i)] = Convert<T>(state.lane[i]);
    }
  }
  KS_INLINE int64_t StateOffset(int lane) const {
    return kAlongLength ? state_offsets[kAlongLength ? lane : 0] : state_offsets[0] + lane;
  }

  int64_t offset, stride;
  LaneMask active, skipped, first, last, has_state = {0};
  LaneMask restarts;  // Lanes that take nothing from the step before.
  int64_t state_offsets[kAlongLength ? kLanes : 1] = {};
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_SITE_CUH_
