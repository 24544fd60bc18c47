// The core's one way to refuse its arguments.
#pragma once

#include <stdexcept>

namespace petkin {

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

}  // namespace petkin
