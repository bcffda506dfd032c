#include "cc/kernels/specs.h"

#include "cc/kernels/families.h"

namespace keras_scan {

namespace {

struct Catalogue {
  std::vector<OpSpec> specs;
  std::vector<int> families;
};

// Never destroyed, as a kernel may still run while the process exits.
const Catalogue& TheCatalogue() {
  static const Catalogue* const catalogue = [] {
    auto* listed = new Catalogue;
    int number = 0;
#define KS_SPECS(family) family::Specs(),
    for (const std::vector<OpSpec>& specs : {KS_FOR_EACH_FAMILY(KS_SPECS)}) {
      listed->specs.insert(listed->specs.end(), specs.begin(), specs.end());
      listed->families.resize(listed->specs.size(), number++);
    }
    return listed;
  }();
  return *catalogue;
}

}  // namespace

const std::vector<OpSpec>& AllSpecs() { return TheCatalogue().specs; }

const OpSpec* FindSpec(std::string_view name) {
  for (const OpSpec& spec : AllSpecs()) {
    if (spec.name == name) return &spec;
  }
  return nullptr;
}

int FamilyOf(const OpSpec& spec) { return TheCatalogue().families[&spec - AllSpecs().data()]; }

}  // namespace keras_scan
