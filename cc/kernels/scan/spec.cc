// The running sum and its relatives.

#include <string>
#include <vector>

#include "cc/core/segmented_axis.h"
#include "cc/kernels/families.h"
#include "cc/kernels/scan/call.h"
#include "cc/kernels/scan/recipes.h"

namespace keras_scan::scan {

namespace {

Error CheckScan(const Call& call) {
  bool takes_integers = false;
  ForEachCombiner([&](auto combiner) {
    if (combiner.kName == call.attribute<std::string>("combiner"))
      takes_integers = combiner.kTakesIntegers;
  });
  if (IsInteger(call.element().type) && !takes_integers) return "x must be floating-point.";
  return CheckOneSourceOfBorders(call);
}

}  // namespace

std::vector<OpSpec> Specs() {
  Attribute combiner{"combiner", std::string("sum")};
  ForEachCombiner([&](auto named) { combiner.choices.push_back(named.kName); });
  const Attributes attributes = {combiner, {"exclusive", false}};
  const char* as_x = "have the shape of x";
  return {
      WithSegmentedAxis({"Scan",
                         {{"x", kSteps}},
                         {{"y", kSteps, {}, /*reuses=*/"x", /*unless=*/"exclusive"}},
                         attributes,
                         Types::kFloatsAndIntegers,
                         CheckScan}),
      WithSegmentedAxis({"ScanGrad",
                         {{"x", kSteps}, {"y", kSteps, as_x}, {"dy", kSteps, as_x}},
                         {{"dx", kSteps, {}, /*reuses=*/"dy", /*unless=*/"exclusive"}},
                         attributes,
                         Types::kFloats,
                         CheckScan}),
  };
}

ScanCall::ScanCall(const Call& call)
    : combiner(call.attribute<std::string>("combiner")),
      is_gradient(call.Find("dy") != nullptr),
      type(call.element().type),
      route(RouteOf(call)),
      arrays{call.data<void>("x"), call.data<void>("y"), call.data<void>("dy"),
             call.results()[0].data} {
  route.skips_first = call.attribute<bool>("exclusive");
  lag = route.skips_first && route.view.size() > 0 ? route.stride() : 0;
}

Job JobOf(const ScanCall& call) {
  Job found{};
  VisitType(call.type, [&](auto zero) {
    VisitRecipe<decltype(zero)>(call, [&](const Job& job, auto) { found = job; });
  });
  return found;
}

}  // namespace keras_scan::scan
