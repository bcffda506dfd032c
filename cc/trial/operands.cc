#include "cc/trial/operands.h"

#include <algorithm>
#include <string>
#include <variant>

namespace keras_scan::trial {

OperandDrawer::OperandDrawer(const OpSpec& spec, const Trial& trial)
    : trial_(trial), attributes_(spec.attributes), random_(spec.name.size()) {
  sizes_.PlaceAxis(/*axis=*/1, /*rank=*/3);
  for (const auto& [name, size] : trial.sizes) sizes_.Learn({name}, size);
  for (auto& [name, value, choices, is_required] : attributes_) {
    if (trial.attributes.count(name)) value = trial.attributes.at(name);
    for (const ImpliedSize& implied : spec.implied_sizes) {
      if (implied.attribute != name) continue;
      const auto chosen = std::find(choices.begin(), choices.end(), std::get<std::string>(value));
      sizes_.Learn({implied.dimension}, implied.by_choice[chosen - choices.begin()]);
    }
  }
}

bool OperandDrawer::IsGiven(const Operand& operand) const {
  if (operand.count.empty()) return operand.role != Role::kLiveLength;
  return std::get<int64_t>(ValueOf(attributes_, operand.count)) > 0;
}

HostArray OperandDrawer::Draw(const Operand& operand) {
  if (operand.role == Role::kData) return DrawData(operand);
  HostArray array(sizes_.ShapeOf(operand.shape), trial_.positions);
  const std::vector<int64_t> positions = DrawPositions(operand, array.buffer().size());
  array.Fill([&](int64_t i) { return positions[i]; });
  return array;
}

HostArray OperandDrawer::DrawData(const Operand& operand) {
  const auto found = trial_.draws.find(operand.name);
  const Trial::Draw draw = found == trial_.draws.end() ? Trial::Draw() : found->second;
  const Element element = draw.is_wider ? Trial::kFloat32 : trial_.element;
  HostArray array(draw.shape ? draw.shape : sizes_.ShapeOf(operand.shape), element);
  array.Fill([&](int64_t i) -> double {
    // Odd integers, whose product never wraps around to 0.
    if (!IsFloating(element.type)) return static_cast<int>(Uniform(-127, 127)) | 1;
    const bool is_imaginary = element.is_complex && i % 2 == 1;
    return Uniform(draw.low, draw.high) - (is_imaginary ? (draw.low + draw.high) / 2 : 0);
  });
  return array;
}

std::vector<int64_t> OperandDrawer::DrawPositions(const Operand& operand, int64_t count) {
  int64_t size = sizes_.Product(operand.along);
  std::vector<int64_t> positions(count);
  if (operand.role == Role::kSegmentIds) {  // About four segments in a line.
    int64_t id = 0;
    for (int64_t& position : positions) position = id += random_() % size < 3;
  } else if (operand.role == Role::kIndices) {  // They repeat only if they must.
    for (int64_t i = 0; i < count; ++i) positions[i] = i % size;
    std::shuffle(positions.begin(), positions.end(), random_);
  } else if (operand.role == Role::kLabels) {  // They leave out 0, which is the blank.
    const int64_t width = sizes_.ShapeOf(operand.shape)->back();
    for (int64_t i = 0, length = 0; i < count; ++i) {
      if (i % width == 0) length = random_() % (width + 1);
      positions[i] = i % width < length ? 1 + static_cast<int64_t>(random_() % (size - 1)) : -1;
    }
  } else {
    const std::string_view flag = operand.may_end_early_if;
    if (!flag.empty() && std::get<bool>(ValueOf(attributes_, flag))) size -= 2;
    for (int64_t& position : positions) position = random_() % size;
    std::sort(positions.begin(), positions.end());
    positions.front() = 0, positions.back() = size;
    if (count > 3) positions[2] = positions[1];  // An empty row.
  }
  return positions;
}

double OperandDrawer::Uniform(double low, double high) {
  return low + (high - low) * (1.0 / std::minstd_rand::max()) * random_();
}

}  // namespace keras_scan::trial
