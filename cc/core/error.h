#ifndef CC_CORE_ERROR_H_
#define CC_CORE_ERROR_H_

#include <optional>
#include <string>

namespace keras_scan {

// A message for the user, or nothing on success.
using Error = std::optional<std::string>;

}  // namespace keras_scan

#endif  // CC_CORE_ERROR_H_
