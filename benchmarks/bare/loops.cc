// The arithmetic that a float32 scan with float64 carries cannot do without, and nothing else.
// These loops check nothing, have no threads or options, and take one row at a time, in whole
// vectors that may run past its end. bare_cases.py compiles them for the target in use.

#include <algorithm>
#include <string_view>

#include "benchmarks/bare/ops.h"
#include "cc/cpu/tuning.h"

namespace bare {
namespace {

using namespace keras_scan::cpu;

// Elements are counted in the order walked.
template <class Op, int kInner>
struct Loop {
  using V = typename Op::V;
  using S = Steps<V>;
  using P = Packed<V, kInner, Op::kIsBackwards>;
  static constexpr int kLanes = P::kLanes, kUsed = P::kUsed;

  int64_t InMemory(int64_t i) const { return Op::kIsBackwards ? size - kLanes - i : i; }
  S Read(int64_t i) const { return op.Read(InMemory(i), kInner); }
  void Write(int64_t i, V running, Bits<V> ends) const {
    op.Write(InMemory(i), kInner, running, ends);
  }
  void Prefetch(int64_t i, int64_t ahead) const {
    if (!prefetches && ahead == kPrefetchElements) return;
    // GCC drops __builtin_prefetch from a function that does nothing else.
    const auto request = [](const float* from) { asm volatile("prefetcht0 %a0" : : "p"(from)); };
    for (int k = 0; k < Op::kInputs; ++k) request(op.in[k] + InMemory(i + ahead));
    for (int k = 0; k < Op::kOutputs; ++k) request(op.out[k] + InMemory(i + kPrefetchElements));
  }

  void WalkWideRow(int64_t begin, int64_t end) const {
    constexpr int kVectors = (kInner + kLanes - 1) / kLanes;
    S carries[kVectors];
    std::fill_n(carries, kVectors, Op::Identity());
    const auto walk = [&](int64_t step, Bits<V> ends) {
      for (int k = 0; k < kVectors; ++k) {
        const int64_t i = step + std::min(k * kLanes, kInner - kLanes);
        Prefetch(i, kPrefetchElements);
        carries[k].value = Op::Join(carries[k], Read(i)).value;
        Write(i, carries[k].value, ends);
      }
    };
    for (; begin + kInner < end; begin += kInner) walk(begin, Bits<V>{});
    walk(begin, ~Bits<V>{});
  }

  void Walk(int64_t begin, int64_t end, int64_t row_end, int64_t ahead, S carry) const {
    const auto walk = [&](int64_t i, Bits<V> ends) {
      Prefetch(i, ahead);
      S scanned = P::template Scan<Op>(Read(i));
      Write(i, Op::Join(carry, scanned).value, ends);
      carry = Op::Join(carry, P::Last(scanned));
    };
    for (; begin + kUsed < end; begin += kUsed) walk(begin, Bits<V>{});
    walk(begin, P::Numbers() >= int32_t(row_end - begin - kInner));
  }

  // Each loop is short enough for the CPU to overlap its turns.
  void WalkInStages(int64_t begin, int64_t end, int64_t ahead, S carry) const {
    // Early in a row, a new maximum is too likely to be worth looking for.
    const int64_t settled = begin + kMinPlainStagedSteps * kInner;
    S lead{V{}, carry.gate}, sum{V{}, carry.value}, steps[kStageVectors];
    for (; begin < end; begin += kStageVectors * kUsed) {
      const int count = std::min(kStageVectors, (end - begin + kUsed - 1) / kUsed);
      if (begin >= settled && Stands(lead, begin, count)) {
        for (int k = 0; k < count; ++k) {
          Prefetch(begin + k * kUsed, ahead);
          steps[k].value = Op::ExpOfGap(Read(begin + k * kUsed).value, lead.value);
        }
        for (int k = 0; k < count; ++k) {
          S scanned = P::template Scan<Sum>(steps[k]);
          steps[k] = {lead.value, sum.value + scanned.value};
          sum = Sum::Join(sum, P::Last(scanned));
        }
      } else {
        ScanAsLeadChanges(begin, count, ahead, lead, sum, steps);
      }
      for (int k = 0; k < count; ++k) {
        Write(begin + k * kUsed, steps[k].gate + Op::Log(steps[k].value), Bits<V>{});
      }
    }
  }

  bool Stands(S lead, int64_t begin, int count) const {
    Bits<V> stands = ~Bits<V>{};
    for (int k = 0; k < count; ++k) stands &= Read(begin + k * kUsed).value <= lead.value;
    return All(V(stands | (P::Numbers() >= kUsed)));
  }

  void ScanAsLeadChanges(int64_t begin, int count, int64_t ahead, S& lead, S& sum, S* steps) const {
    V leads[kStageVectors];
    for (int k = 0; k < count; ++k) {
      S running = Max<V>::Join(lead, P::template Scan<Max<V>>(Read(begin + k * kUsed)));
      steps[k].gate = P::Previous(running, lead).value;
      leads[k] = running.value;
      lead = P::Last(running);
    }
    for (int k = 0; k < count; ++k) {
      Prefetch(begin + k * kUsed, ahead);
      const V x = Read(begin + k * kUsed).value, before = steps[k].gate, one = V{} + 1;
      const V scale = Op::ExpOfGap(x > before ? before : x, leads[k]);
      steps[k] = {x > before ? scale : one, x > before ? one : scale};
    }
    for (int k = 0; k < count; ++k) {
      steps[k] = {leads[k], Recurrence::Join(sum, P::template Scan<Recurrence>(steps[k])).value};
      sum = P::Last(steps[k]);
    }
  }

  template <class Joiner, class Reader>
  static S TotalOf(int64_t begin, int64_t end, Reader read) {
    const auto fold = [](auto half, int64_t i, int64_t gap) {
      return P::template Fold<Joiner>(half(i), half(i + gap));
    };
    const auto two = [&](int64_t i) { return fold(read, i, kUsed); };
    const auto four = [&](int64_t i) { return fold(two, i, 2 * kUsed); };
    const auto total_of = [](S steps) { return P::Last(P::template Scan<Joiner>(steps)); };
    S total = Joiner::Identity();
    for (int64_t i = begin; i < end; i += 8 * kUsed) {
      S folded = fold(four, i, 4 * kUsed);
      total = Joiner::Join(total, Joiner::kReorders ? folded : total_of(folded));
    }
    return Joiner::kReorders ? total_of(total) : total;
  }

  S Total(int64_t begin, int64_t end) const {
    const auto read = [&](int64_t i) { return Read(i); };
    if constexpr (std::is_same_v<Op, LogSumExp>) {
      const V lead = TotalOf<Max<V>>(begin, end, read).value;
      const auto term = [&](int64_t i) { return S{V{}, Op::ExpOfGap(Read(i).value, lead)}; };
      return {lead, TotalOf<Sum>(begin, end, term).value};
    } else {
      return TotalOf<Op>(begin, end, read);
    }
  }

  void WalkNarrow(int64_t begin, int64_t end, int64_t row_end, int64_t ahead, S carry) const {
    if constexpr (std::is_same_v<Op, LogSumExp>) {
      WalkInStages(begin, end, ahead, carry);
    } else {
      Walk(begin, end, row_end, ahead, carry);
    }
  }

  // Threads can share a row only if each task is totalled before it is scanned.
  void WalkRow(int64_t begin, int64_t end, bool is_shared) const {
    if constexpr (kInner > kLanes) {
      WalkWideRow(begin, end);
    } else if (!is_shared) {
      WalkNarrow(begin, end, end, kPrefetchElements, Op::Identity());
    } else {
      constexpr int64_t kTask = kTaskElements / kLanes * kUsed;
      S carry = Op::Identity();
      for (int64_t i = begin; i < end; i += kTask) {
        S total = Total(i, i + kTask);
        WalkNarrow(i, i + kTask, end, kTask, carry);
        carry = Op::Join(carry, total);
      }
    }
  }

  Op op;
  int64_t size;
  bool prefetches = PrefetchesStreams();
};

struct Rows {
  const int64_t* splits;
  int64_t count, inner;
};

template <class Op, int kInner>
[[gnu::flatten, gnu::noinline]] void Run(Arrays arrays, Rows rows) {
  Loop<Op, kInner> loop{{}, rows.splits[rows.count] * kInner};
  static_cast<Arrays&>(loop.op) = arrays;
  const auto start_of = [&](int64_t row) {
    return Op::kIsBackwards ? loop.size - rows.splits[rows.count - row] * kInner
                            : rows.splits[row] * kInner;
  };
  const auto walk_rows = [&](auto are_shared) {
    for (int64_t row = 0; row < rows.count; ++row) {
      loop.WalkRow(start_of(row), start_of(row + 1), are_shared);
    }
  };
  rows.count < kEnoughLines ? walk_rows(std::true_type()) : walk_rows(std::false_type());
}

template <class Op, int... kInner>
bool RunIfAmong(Arrays arrays, Rows rows) {
  return ((rows.inner == kInner && (Run<Op, kInner>(arrays, rows), true)) || ...);
}

template <class Op>
bool RunAnyWidth(Arrays arrays, Rows rows) {
  return RunIfAmong<Op, 1, 2, 3, 4, 16, 75, 256>(arrays, rows);
}

bool RunNamed(std::string_view op, Arrays arrays, Rows rows) {
  if (op == "cumsum") return RunAnyWidth<Sum>(arrays, rows);
  if (op == "cumprod") return RunAnyWidth<Product>(arrays, rows);
  if (op == "cummax") return RunAnyWidth<Max<Floats>>(arrays, rows);
  if (op == "recurrence") return RunAnyWidth<Recurrence>(arrays, rows);
  if (op == "cumlogsumexp") return RunIfAmong<LogSumExp, 1, 2, 3, 4>(arrays, rows);
  if (op == "cumsum gradient") return RunAnyWidth<SumGradient>(arrays, rows);
  if (op == "cumprod gradient") return RunAnyWidth<ProductGradient>(arrays, rows);
  if (op == "cummax gradient") return RunAnyWidth<MaxGradient>(arrays, rows);
  if (op == "recurrence gradient") return RunAnyWidth<RecurrenceGradient>(arrays, rows);
  return false;
}

}  // namespace

// False if there is no such loop. No row is empty, and if they are few, each is whole tasks. The
// arrays have a step and a vector of finite values to spare at both ends.
extern "C" bool BareScan(const char* op, const Arrays* arrays, const int64_t* splits, int64_t rows,
                         int64_t inner) {
  const unsigned modes = _mm_getcsr();
  _mm_setcsr(modes | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);  // As TensorFlow's kernels run.
  const bool has_run = RunNamed(op, *arrays, {splits, rows, inner});
  _mm_setcsr(modes);
  return has_run;
}

}  // namespace bare
