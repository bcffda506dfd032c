// The arithmetic that a float32 scan with float64 carries cannot do without, and nothing else: no
// borders, tails, directions or threads. bare_cases.py compiles this for the target in use.

#include <immintrin.h>

#include <cstdint>
#include <string_view>
#include <utility>

namespace {

#ifdef __AVX512F__
constexpr int kLanes = 8;
using Doubles = __m512d;
Doubles Load(const float* from) { return _mm512_cvtps_pd(_mm256_loadu_ps(from)); }
void Store(Doubles value, float* to) { _mm256_storeu_ps(to, _mm512_cvtpd_ps(value)); }
#else
constexpr int kLanes = 4;
using Doubles = __m256d;
Doubles Load(const float* from) { return _mm256_cvtps_pd(_mm_loadu_ps(from)); }
void Store(Doubles value, float* to) { _mm_storeu_ps(to, _mm256_cvtpd_ps(value)); }
#endif

constexpr int64_t kTaskElements = 32 * 1024, kAhead = 1024;

// A sum and a product use `value` alone, and the compiler drops the rest.
struct Steps {
  Doubles gate, value;
};

// Lane i takes lane source(i) of `low`, which goes on in `high`.
template <class Source, size_t... kLane>
Steps Shuffle(Steps low, Steps high, Source source, std::index_sequence<kLane...>) {
  const decltype(Doubles{} < Doubles{}) from = {source(kLane)...};
  return {__builtin_shuffle(low.gate, high.gate, from),
          __builtin_shuffle(low.value, high.value, from)};
}
template <class Source>
Steps Shuffle(Steps low, Steps high, Source source) {
  return Shuffle(low, high, source, std::make_index_sequence<kLanes>());
}

enum Op { kSum, kProduct, kRecurrence };

template <Op kOp, int kInner>
struct Scan {
  static constexpr int kSteps = kLanes / kInner, kUsed = kSteps * kInner;
  static constexpr Steps kIdentity = {Doubles{} + 1, Doubles{} + (kOp == kProduct)};

  static Steps Join(Steps earlier, Steps later) {
    if (kOp == kSum) return {later.gate, earlier.value + later.value};
    if (kOp == kProduct) return {later.gate, earlier.value * later.value};
    return {later.gate * earlier.gate, later.gate * earlier.value + later.value};
  }

  // Every second block of steps joins the last step of the block before.
  template <int kBlock = 1>
  static Steps InVector(Steps steps) {
    if constexpr (kBlock >= kSteps) {
      return steps;
    } else {
      const auto joins = [](int lane) { return lane / kInner & kBlock; };
      Steps earlier = Shuffle(steps, steps, [=](int lane) {
        return joins(lane) ? lane - (lane / kInner % kBlock + 1) * kInner : lane;
      });
      return InVector<2 * kBlock>(Shuffle(steps, Join(earlier, steps), [=](int lane) {
        return joins(lane) ? lane + kLanes : lane;
      }));
    }
  }

  static Steps Last(Steps steps) {
    return Shuffle(steps, steps, [](int lane) { return kUsed - kInner + lane % kInner; });
  }

  // One vector with the same total as kVectors of them.
  template <int kVectors>
  Steps Fold(int64_t i) const {
    if constexpr (kVectors == 1) {
      return {Load(a + i), Load(x + i)};
    } else {
      Steps low = Fold<kVectors / 2>(i), high = Fold<kVectors / 2>(i + kVectors / 2 * kUsed);
      if (kOp == kSum || kSteps == 1) return Join(low, high);
      const auto pick = [&](int odd) {
        return Shuffle(low, high, [=](int lane) {
          const int step = 2 * (lane / kInner) + odd;
          return step / kSteps * kLanes + step % kSteps * kInner + lane % kInner;
        });
      };
      return Join(pick(0), pick(1));
    }
  }

  Steps Total(int64_t begin, int64_t end) const {
    Steps total = kIdentity;
    for (int64_t i = begin; i < end; i += 8 * kUsed)
      total = Join(total, Last(InVector(Fold<8>(i))));
    return total;
  }

  Steps Walk(int64_t begin, int64_t end, int64_t ahead, Steps carry) const {
    for (int64_t i = begin; i < end; i += kUsed) {
      if (kOp == kRecurrence) __builtin_prefetch(a + i + ahead);
      __builtin_prefetch(x + i + ahead);
      __builtin_prefetch(y + i + kAhead);
      Steps scanned = InVector({Load(a + i), Load(x + i)});
      Store(Join(carry, scanned).value, y + i);
      carry = Join(carry, Last(scanned));
    }
    return carry;
  }

  // Threads can share a line only if each task is totalled before it is scanned.
  __attribute__((flatten)) void Run(int64_t lines, int64_t line_size, bool shares_lines) const {
    const Scan scan = *this;
    constexpr int64_t kTask = kTaskElements / kLanes * kUsed;
    for (int64_t begin = 0; begin < lines * line_size; begin += line_size) {
      if (!shares_lines) scan.Walk(begin, begin + line_size, kAhead, kIdentity);
      Steps carry = kIdentity;
      for (int64_t i = begin; shares_lines && i < begin + line_size; i += kTask) {
        Steps total = scan.Total(i, i + kTask);
        scan.Walk(i, i + kTask, kTask, carry);
        carry = Join(carry, total);
      }
    }
  }

  const float *a, *x;
  float* y;
};

template <Op kOp, int... kInner>
void Run(const float* a, const float* x, float* y, int64_t lines, int64_t length, int64_t inner,
         bool shares_lines, std::integer_sequence<int, kInner...>) {
  ((inner == kInner ? Scan<kOp, kInner>{a, x, y}.Run(lines, length * inner, shares_lines) : void()),
   ...);
}

}  // namespace

// Lines are whole vectors, or whole tasks if shared. The arrays have room for one vector more.
extern "C" void BareScan(const char* op, const float* a, const float* x, float* y, int64_t lines,
                         int64_t length, int64_t inner, bool shares_lines) {
  constexpr std::integer_sequence<int, 1, 2, 3, 4> kWidths;
  const std::string_view name = op;
  const unsigned modes = _mm_getcsr();
  _mm_setcsr(modes | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);  // As TensorFlow's kernels run.
  if (name == "cumsum") Run<kSum>(a, x, y, lines, length, inner, shares_lines, kWidths);
  if (name == "cumprod") Run<kProduct>(a, x, y, lines, length, inner, shares_lines, kWidths);
  if (name == "recurrence") Run<kRecurrence>(a, x, y, lines, length, inner, shares_lines, kWidths);
  _mm_setcsr(modes);
}
