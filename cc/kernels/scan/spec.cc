// The running sum and its relatives.
//
//   Scan         y[t] combines x[s] over s <= t in t's segment: s < t if exclusive, and s >= t if
//                reversed
//   ScanV2       also starts from initial_state, which is so the first exclusive output. Only a sum
//                or a product may be complex
//   IndexedScan  also gives each y's position along `axis`, from its row's start if there are
//                row_splits. Of equals, the latest scanned wins. It is -1 where no step has won
//
// A gradient op has the attributes of the op that gave y, and conjugates for complex numbers. A max
// or min knows its winners by x == y, so widen 16-bit data if y may be a rounded state.

#include <string>
#include <vector>

#include "cc/core/segmented_axis.h"
#include "cc/kernels/families.h"
#include "cc/kernels/scan/call.h"
#include "cc/kernels/scan/recipes.h"

namespace keras_scan::scan {

namespace {

Error CheckScan(const Call& call) {
  const Element& element = call.element();
  const std::string& name = call.attribute<std::string>("combiner");
  Error error = CheckOneSourceOfBoundaries(call);
  ForEachCombiner([&](auto combiner) {
    if (name != combiner.kName) return;
    if (IsInteger(element.type) && !combiner.kTakesIntegers) {
      error = "x must be floating-point. Received: integer x, with combiner=" + name;
    }
    if (element.is_complex && !combiner.kMultiplies && name != NamedSum::kName) {
      error = "x must be real. Received: complex x, with combiner=" + name;
    }
  });
  return error;
}

// The op with an initial state, and with complex numbers among its types.
OpSpec SecondVersion(OpSpec spec, std::string_view name, Types types) {
  spec.name = name;
  spec.types = types;
  return WithInitialState(spec, /*may_be_wider=*/true);
}

}  // namespace

std::vector<OpSpec> Specs() {
  Attribute combiner{"combiner", std::string("sum"), {}, /*is_required=*/true};
  Attribute extremum{"combiner", std::string("max"), {}, /*is_required=*/true};
  ForEachCombiner([&](auto named) {
    combiner.choices.push_back(named.kName);
    if (kHasIndices<decltype(named)>) extremum.choices.push_back(named.kName);
  });
  const Attribute exclusive{"exclusive", false};
  const char* as_x = "have the shape of x";
  const OpSpec scan{"Scan",
                    {{"x", kSteps}},
                    {{"y", kSteps, {}, /*reuses=*/"x", /*unless=*/"exclusive"}},
                    {combiner, exclusive},
                    Types::kFloatsAndIntegers,
                    CheckScan};
  const OpSpec gradient{"ScanGrad",
                        {{"x", kSteps}, {"y", kSteps, as_x}, {"dy", kSteps, as_x}},
                        {{"dx", kSteps, {}, /*reuses=*/"dy", /*unless=*/"exclusive"}},
                        {combiner, exclusive},
                        Types::kFloats,
                        CheckScan};

  OpSpec gradient_v2 = SecondVersion(gradient, "ScanGradV2", Types::kFloatsAndComplex);
  gradient_v2.results.push_back(InitialStateGradient());
  OpSpec indexed = SecondVersion(scan, "IndexedScan", Types::kFloatsAndIntegers);
  indexed.attributes.front() = extremum;
  indexed.results.push_back({"indices", kSteps});
  indexed.results.back().role = Role::kIndices;
  return {WithSegmentedAxis(scan), WithSegmentedAxis(gradient),
          WithSegmentedAxis(SecondVersion(scan, "ScanV2", Types::kNumbers)),
          WithSegmentedAxis(gradient_v2), WithSegmentedAxis(indexed)};
}

ScanCall::ScanCall(const Call& call)
    : combiner(call.attribute<std::string>("combiner")),
      is_gradient(call.Find("dy") != nullptr),
      element(call.element()),
      route(RouteOf(call)),
      arrays{call.data<void>("x"), call.data<void>("y"), call.data<void>("dy"),
             call.results()[0].data},
      states(call) {
  if (call.Find("indices")) indices = call.data<int64_t>("indices");
  if (element.is_complex && combiner == NamedSum::kName) {
    element = {element.type, element.bytes / 2};
    route.view.inner = static_cast<uint64_t>(route.view.inner) * 2;
  }
  route.skips_first = call.attribute<bool>("exclusive");
  lag = route.skips_first && route.view.size() > 0 ? route.stride() : 0;
}

Job JobOf(const ScanCall& call) {
  Job found{};
  VisitElement(call.element, [&](auto zero) {
    VisitRecipe<decltype(zero)>(call, [&](const Job& job, auto) { found = job; });
  });
  return found;
}

}  // namespace keras_scan::scan
