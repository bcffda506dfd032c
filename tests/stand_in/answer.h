// Shorthand for the stand-in's functions, most of which give one value through a pointer.

#ifndef TESTS_STAND_IN_ANSWER_H_
#define TESTS_STAND_IN_ANSWER_H_

namespace keras_scan::stand_in {

// Every CUDA library has its own type of status, and in each of them 0 is success.
struct Success {
  template <class Status>
  operator Status() const {
    return Status{};
  }
};

template <class T, class Value>
Success Answer(T* result, Value value) {
  *result = (T)value;  // Addresses are integers in the driver, and handles are opaque.
  return {};
}

// For a handle that only has to differ from all others.
template <class T>
Success NewHandle(T* result) {
  return Answer(result, new char);
}

}  // namespace keras_scan::stand_in

#endif  // TESTS_STAND_IN_ANSWER_H_
