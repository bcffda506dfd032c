// Vectors, and scans inside one, with every size a constant.

#ifndef BENCHMARKS_BARE_VECTORS_H_
#define BENCHMARKS_BARE_VECTORS_H_

#include <immintrin.h>

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

namespace bare {

#ifdef __AVX512F__
using Doubles [[gnu::vector_size(64)]] = double;
using Floats [[gnu::vector_size(64)]] = float;
inline Doubles Widen(const float* from) { return _mm512_cvtps_pd(_mm256_loadu_ps(from)); }
inline void Store(Doubles value, float* to) { _mm256_storeu_ps(to, _mm512_cvtpd_ps(value)); }
inline bool All(Doubles mask) { return _mm512_movepi64_mask(__m512i(mask)) == 0xff; }
#else
using Doubles [[gnu::vector_size(32)]] = double;
using Floats [[gnu::vector_size(32)]] = float;
inline Doubles Widen(const float* from) { return _mm256_cvtps_pd(_mm_loadu_ps(from)); }
inline void Store(Doubles value, float* to) { _mm_storeu_ps(to, _mm256_cvtpd_ps(value)); }
inline bool All(Doubles mask) { return _mm256_movemask_pd(mask) == 0xf; }
#endif

inline void Store(Floats value, float* to) { std::memcpy(to, &value, sizeof(value)); }

template <class V>
V Load(const float* from) {
  if constexpr (std::is_same_v<V, Doubles>) {
    return Widen(from);
  } else {
    Floats value;
    std::memcpy(&value, from, sizeof(value));
    return value;
  }
}

template <class V>
using Bits = decltype(V{} < V{});
template <class V>
constexpr int kLanesOf = sizeof(V) / sizeof(V{}[0]);

// Where an op uses `value` alone, the compiler drops the rest.
template <class V>
struct Steps {
  V gate, value;
};

// Steps of kInner channels in a vector. Lanes are numbered in the order walked.
template <class V, int kInner, bool kIsBackwards>
struct Packed {
  using S = Steps<V>;
  static constexpr int kLanes = kLanesOf<V>, kSteps = kLanes / kInner, kUsed = kSteps * kInner;

  // Every second block of steps joins the last step of the block before.
  template <class Op, int kBlock = 1>
  static S Scan(S steps) {
    if constexpr (kBlock >= kSteps) {
      return steps;
    } else {
      const auto joins = [](int lane) { return lane / kInner & kBlock; };
      S earlier = Shuffle(steps, steps, [=](int lane) {
        return joins(lane) ? lane - (lane / kInner % kBlock + 1) * kInner : lane;
      });
      S joined = Op::Join(earlier, steps);
      if (Op::kIsIdempotent) return Scan<Op, 2 * kBlock>(joined);
      return Scan<Op, 2 * kBlock>(
          Shuffle(steps, joined, [=](int lane) { return joins(lane) ? lane + kLanes : lane; }));
    }
  }

  // The last step, in the lanes of every step.
  static S Last(S steps) {
    return Shuffle(steps, steps, [](int lane) { return kUsed - kInner + lane % kInner; });
  }

  static S Previous(S steps, S carry) {
    return Shuffle(steps, carry,
                   [](int lane) { return lane < kInner ? lane + kLanes : lane - kInner; });
  }

  // One vector with the same total as two.
  template <class Op>
  static S Fold(S earlier, S later) {
    if (Op::kReorders || kSteps == 1) return Op::Join(earlier, later);
    const auto pick = [&](int odd) {
      return Shuffle(earlier, later, [=](int lane) {
        const int step = 2 * (lane / kInner) + odd;
        return step / kSteps * kLanes + step % kSteps * kInner + lane % kInner;
      });
    };
    return Op::Join(pick(0), pick(1));
  }

  static Bits<V> Numbers() {
    return Table([](int lane) { return lane; }, std::make_index_sequence<kLanes>());
  }

 private:
  static constexpr int kMirror = kIsBackwards ? kLanes - 1 : 0;

  template <class Entry, size_t... kPlace>
  static Bits<V> Table(Entry entry, std::index_sequence<kPlace...>) {
    return Bits<V>{entry(kPlace ^ kMirror)...};
  }

  // Lane i takes lane source(i) of `low`, which goes on in `high`.
  template <class Source>
  static S Shuffle(S low, S high, Source source) {
    const Bits<V> from =
        Table([=](int lane) { return source(lane) ^ kMirror; }, std::make_index_sequence<kLanes>());
    return {__builtin_shuffle(low.gate, high.gate, from),
            __builtin_shuffle(low.value, high.value, from)};
  }
};

}  // namespace bare

#endif  // BENCHMARKS_BARE_VECTORS_H_
