#include "cc/core/dimensions.h"

#include <algorithm>
#include <utility>

namespace keras_scan {
namespace {

constexpr int kUsualRank = 4;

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

Word::Word(std::string_view written) : text(written), name(written) {
  if (RemoveSuffix(name, "+1")) kind = kOneLarger;
  if (RemoveSuffix(name, "?")) kind = kOptional;
  if (RemoveSuffix(name, "...")) kind = name == "outer" ? kOuter : kInner;
}

Pattern::Pattern(const char* literal) {
  const std::string_view text = literal;
  for (size_t begin = 0, end; begin < text.size(); begin = end + 1) {
    end = std::min(text.find(' ', begin), text.size());
    words.emplace_back(text.substr(begin, end - begin));
  }
}

bool Pattern::surrounds_axis() const {
  return words.size() == 3 && words[0].kind == Word::kOuter && words[1].kind != Word::kOptional &&
         words[2].kind == Word::kInner;
}

bool Pattern::has_optional_word() const {
  return std::any_of(words.begin(), words.end(),
                     [](const Word& word) { return word.kind == Word::kOptional; });
}

void Sizes::PlaceAxis(int axis, int rank) {
  if (outer_rank_ >= 0) return;
  outer_rank_ = axis < 0 ? axis + rank : axis;
  inner_rank_ = rank - 1 - outer_rank_;
}

std::optional<std::vector<Dimension>> Sizes::Expand(const Pattern& pattern) const {
  std::vector<Dimension> dimensions;
  dimensions.reserve(kUsualRank);
  for (const auto& [text, name, kind] : pattern.words) {
    if (kind == Word::kOuter || kind == Word::kInner) {
      const int rank = kind == Word::kOuter ? outer_rank_ : inner_rank_;
      if (rank < 0) return std::nullopt;
      for (int i = 0; i < rank; ++i) dimensions.push_back({name, i});
    } else if (kind != Word::kOptional || Position({name}) < sizes_.size()) {
      dimensions.push_back({name, 0, kind == Word::kOneLarger});
    }
  }
  return dimensions;
}

bool Sizes::Match(const Pattern& pattern, const Shape& shape) {
  const auto dimensions = Expand(pattern);
  if (!dimensions) return true;
  if (shape && shape->size() != dimensions->size()) return false;

  Sizes learnt = *this;
  for (size_t i = 0; i < dimensions->size(); ++i) {
    if (!learnt.Learn((*dimensions)[i], shape ? (*shape)[i] : -1)) return false;
  }
  *this = std::move(learnt);
  return true;
}

Shape Sizes::ShapeOf(const Pattern& pattern) const {
  const auto dimensions = Expand(pattern);
  if (!dimensions) return std::nullopt;
  std::vector<int64_t> shape;
  shape.reserve(dimensions->size());
  for (const Dimension& dimension : *dimensions) shape.push_back(SizeOf(dimension));
  return shape;
}

int64_t Sizes::Product(std::string_view name) const {
  uint64_t product = 1;  // Unsigned, as the other dimensions of an empty tensor may be anything.
  for (const Size& size : sizes_) product *= size.dimension.name == name ? size.value : 1;
  return product;
}

size_t Sizes::Position(const Dimension& dimension) const {
  const auto matches = [&](const Size& size) { return size.dimension == dimension; };
  return std::find_if(sizes_.begin(), sizes_.end(), matches) - sizes_.begin();
}

bool Sizes::Learn(const Dimension& dimension, int64_t size) {
  const size_t position = Position(dimension);
  if (position == sizes_.size()) sizes_.push_back({dimension, -1});
  if (size < 0) return true;
  const int64_t value = size - dimension.extra;
  const int64_t known = std::exchange(sizes_[position].value, value);
  return value >= 0 && (known < 0 || known == value);
}

int64_t Sizes::SizeOf(const Dimension& dimension) const {
  const size_t position = Position(dimension);
  if (position == sizes_.size() || sizes_[position].value < 0) return -1;
  return static_cast<uint64_t>(sizes_[position].value) + dimension.extra;
}

}  // namespace keras_scan
