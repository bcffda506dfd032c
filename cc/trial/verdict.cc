#include "cc/trial/verdict.h"

#include <chrono>
#include <future>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "cc/kernels/devices.h"
#include "cc/kernels/families.h"
#include "cc/kernels/specs.h"
#include "cc/trial/comparison.h"

namespace keras_scan::trial {
namespace {

#define KS_TRIALS(family) family::Trials,
constexpr std::vector<Trial> (*kTrialsOfFamily[])() = {KS_FOR_EACH_FAMILY(KS_TRIALS)};

std::string Explain(const Failure& failure, const std::string& gpu) {
  const std::string trial = "A trial of the kernels on " + gpu;
  const std::string failed = trial + " failed with \"" + failure.cause + "\". ";
  const std::string report =
      "report this message, with the output of `python -m keras_layers.self_check`.";
  switch (failure.kind) {
    case Failure::kRefused:
      return failed +
             "Update the driver, or reinstall keras-scan on this machine with KERAS_SCAN_CUDA=1, "
             "which picks a toolkit that fits the GPU and the driver. If that does not help, " +
             report;
    case Failure::kOutOfMemory:
      return failed + "Free some memory there, or call `tf.config.experimental.set_memory_growth`.";
    case Failure::kFault:
      return failed +
             "After that, nothing in this process can use the GPU. Run the program again inside "
             "`tf_ops.portable()`, and please " +
             report;
    default:
      return trial + " gave a wrong result. " + failure.cause + ". Please " + report;
  }
}

std::optional<Failure> RunTrials(int family, int gpu) {
  for (const Trial& trial : kTrialsOfFamily[family]()) {
    if (const auto failure = Compare(trial, gpu)) return failure;
  }
  return {};
}

// No lock is held during a trial. That waits for its GPU, which may wait for another one's
// launches.
class Verdicts {
 public:
  Error Of(int family, int gpu) {
    std::unique_lock lock(mutex_);
    std::string& kind = kinds_[gpu];
    if (Error error = kind.empty() ? cuda::KindOf(gpu, kind) : Error()) {
      return Explain({Failure::kRefused, *error}, "GPU " + std::to_string(gpu));
    }
    Outcome& known = outcomes_[kind][family];
    if (!known.valid() || WasOutOfMemory(known)) {
      // In a thread of its own, so that the caller's keeps the context that its framework gave it.
      known = std::async(std::launch::async, RunTrials, family, gpu);
    }
    const Outcome outcome = known;
    lock.unlock();
    return outcome.get() ? Explain(*outcome.get(), kind) : Error();
  }

 private:
  using Outcome = std::shared_future<std::optional<Failure>>;

  static bool WasOutOfMemory(const Outcome& outcome) {
    return outcome.wait_for(std::chrono::seconds(0)) == std::future_status::ready &&
           outcome.get() && outcome.get()->kind == Failure::kOutOfMemory;
  }

  std::mutex mutex_;
  std::map<int, std::string> kinds_;
  std::map<std::string, std::map<int, Outcome>> outcomes_;  // By kind, then family.
};

}  // namespace

Error Verdict(const OpSpec& spec, int gpu) {
  static Verdicts& verdicts = *new Verdicts;  // A kernel may still run while the process exits.
  return verdicts.Of(FamilyOf(spec), gpu);
}

Error VerdictOnLaunch(const OpSpec& spec) {
  int gpu = 0;
  const Error unknown = cuda::CurrentGpu(gpu);
  const Error verdict =
      unknown ? Explain({Failure::kRefused, *unknown}, "this GPU") : Verdict(spec, gpu);
  if (!verdict) return {};
  return "keras-scan cannot run " + std::string(spec.name) +
         " on this GPU, and a SavedModel or a function that was traced earlier has no other form "
         "of it. Run it on the CPU, or export or trace it again inside `tf_ops.portable()`. " +
         *verdict;
}

}  // namespace keras_scan::trial
