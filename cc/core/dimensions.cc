#include "cc/core/dimensions.h"

#include <algorithm>

namespace keras_scan {
namespace {

bool RemoveSuffix(std::string_view& word, std::string_view suffix) {
  if (word.size() < suffix.size() || word.substr(word.size() - suffix.size()) != suffix) {
    return false;
  }
  word.remove_suffix(suffix.size());
  return true;
}

}  // namespace

std::string ToString(const Shape& shape) {
  if (!shape) return "<unknown>";
  std::string sizes;
  for (const int64_t size : *shape) {
    sizes += (sizes.empty() ? "" : ", ") + (size < 0 ? "?" : std::to_string(size));
  }
  return "[" + sizes + "]";
}

Pattern::Pattern(const char* literal) : text(literal) {
  for (size_t begin = 0, end; begin < text.size(); begin = end + 1) {
    end = std::min(text.find(' ', begin), text.size());
    words.push_back(text.substr(begin, end - begin));
  }
}

bool Pattern::surrounds_axis() const {
  return words.size() == 3 && words[0] == "outer..." && words[2] == "inner..." &&
         !has_optional_word();
}

void Sizes::PlaceAxis(int axis, int rank) {
  if (outer_rank_ >= 0) return;
  outer_rank_ = axis < 0 ? axis + rank : axis;
  inner_rank_ = rank - 1 - outer_rank_;
}

std::optional<std::vector<Dimension>> Sizes::Expand(const Pattern& pattern) const {
  std::vector<Dimension> dimensions;
  for (std::string_view word : pattern.words) {
    if (RemoveSuffix(word, "...")) {
      const int rank = word == "outer" ? outer_rank_ : inner_rank_;
      if (rank < 0) return std::nullopt;
      for (int i = 0; i < rank; ++i) dimensions.push_back({word, i});
    } else if (RemoveSuffix(word, "+1")) {
      dimensions.push_back({word, 0, 1});
    } else if (!RemoveSuffix(word, "?") || Find({word})) {
      dimensions.push_back({word});
    }
  }
  return dimensions;
}

bool Sizes::Match(const Pattern& pattern, const Shape& shape) {
  const auto dimensions = Expand(pattern);
  if (!dimensions) return true;
  if (shape && shape->size() != dimensions->size()) return false;

  std::vector<Size> sizes = sizes_;
  for (size_t i = 0; i < dimensions->size(); ++i) {
    const Dimension& dimension = (*dimensions)[i];
    auto known = std::find_if(sizes.begin(), sizes.end(),
                              [&](const Size& size) { return size.dimension == dimension; });
    if (known == sizes.end()) known = sizes.insert(known, {dimension, -1});
    if (!shape || (*shape)[i] < 0) continue;
    const int64_t value = (*shape)[i] - dimension.extra;
    if (value < 0 || (known->value >= 0 && known->value != value)) return false;
    known->value = value;
  }
  sizes_ = std::move(sizes);
  return true;
}

Shape Sizes::ShapeOf(const Pattern& pattern) const {
  const auto dimensions = Expand(pattern);
  if (!dimensions) return std::nullopt;
  std::vector<int64_t> shape;
  for (const Dimension& dimension : *dimensions) shape.push_back(SizeOf(dimension));
  return shape;
}

int64_t Sizes::Product(std::string_view name) const {
  uint64_t product = 1;  // Unsigned, as the other dimensions of an empty tensor may be anything.
  for (const Size& size : sizes_) product *= size.dimension.name == name ? size.value : 1;
  return product;
}

const Sizes::Size* Sizes::Find(const Dimension& dimension) const {
  for (const Size& size : sizes_) {
    if (size.dimension == dimension) return &size;
  }
  return nullptr;
}

int64_t Sizes::SizeOf(const Dimension& dimension) const {
  const Size* size = Find(dimension);
  return size && size->value >= 0 ? static_cast<uint64_t>(size->value) + dimension.extra : -1;
}

}  // namespace keras_scan
