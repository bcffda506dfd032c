// Shapes written with names, such as "outer... length inner...", and the sizes that a call gives
// those names. A word of a pattern is one of:
//
//   length     one dimension, of the same size wherever it appears
//   rows+1     one that is 1 larger than `rows`
//   rows?      one that is there only if another operand has `rows`
//   0          one of size 0
//   outer...   the dimensions before the op's `axis`
//   inner...   the dimensions after it

#ifndef CC_CORE_DIMENSIONS_H_
#define CC_CORE_DIMENSIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace keras_scan {

// A size of -1 is unknown; so is the rank of an empty optional.
using Shape = std::optional<std::vector<int64_t>>;

std::string ToString(const Shape& shape);

struct Dimension {
  std::string_view name;
  int index = 0;  // Among the outer or inner ones.
  int extra = 0;  // As in rows+1.

  bool operator==(const Dimension& other) const {
    return name == other.name && index == other.index;
  }
};

struct Word {
  enum Kind { kPlain, kOneLarger, kOptional, kOuter, kInner };

  explicit Word(std::string_view text);

  std::string_view text;
  std::string_view name;  // The text without its suffix.
  Kind kind = kPlain;
};

struct Pattern {
  Pattern(const char* text);  // NOLINT: Specs write patterns as string literals.

  // Whether it is "outer... <one word> inner...", so that `axis` says what each dimension is.
  bool surrounds_axis() const;
  bool has_optional_word() const;

  std::vector<Word> words;
};

class Sizes {
 public:
  // Says how many dimensions are outer and inner. Only the first time counts.
  void PlaceAxis(int axis, int rank);

  // The pattern's dimensions, or nothing if their number is unknown.
  std::optional<std::vector<Dimension>> Expand(const Pattern& pattern) const;

  // Returns false if the dimension had another size.
  bool Learn(const Dimension& dimension, int64_t size);

  // Learns what `shape` adds. Returns false, having learnt nothing, if it does not fit.
  bool Match(const Pattern& pattern, const Shape& shape);

  Shape ShapeOf(const Pattern& pattern) const;

  // Of one dimension, or of all the outer or inner ones together.
  int64_t Product(std::string_view name) const;

 private:
  struct Size {
    Dimension dimension;
    int64_t value;
  };

  size_t Position(const Dimension& dimension) const;  // In sizes_, or its end.
  int64_t SizeOf(const Dimension& dimension) const;

  int outer_rank_ = -1, inner_rank_ = -1;
  std::vector<Size> sizes_ = {{{"0"}, 0}};
};

}  // namespace keras_scan

#endif  // CC_CORE_DIMENSIONS_H_
