// Forward-mode derivatives: a value and its slopes with respect to N parameters.
#pragma once

#include "petkin/support/cholesky.hpp"

namespace petkin {

template <int N>
struct Dual {
  Lanes value;
  Vector<N> slope;

  /// The result of a function of `a` alone, whose derivative there is `derivative`.
  PETKIN_INLINE static Dual chain(const Lanes& value, const Lanes& derivative, const Dual& a) {
    Dual result{value, {}};
    PETKIN_UNROLL for (int i = 0; i < N; ++i) result.slope[i] = derivative * a.slope[i];
    return result;
  }

  PETKIN_INLINE friend Dual operator+(Dual a, const Dual& b) {
    a.value += b.value;
    PETKIN_UNROLL for (int i = 0; i < N; ++i) a.slope[i] += b.slope[i];
    return a;
  }
  PETKIN_INLINE friend Dual operator-(Dual a, const Dual& b) {
    a.value -= b.value;
    PETKIN_UNROLL for (int i = 0; i < N; ++i) a.slope[i] -= b.slope[i];
    return a;
  }
  PETKIN_INLINE friend Dual operator*(const Dual& a, const Dual& b) {
    return chain(a.value * b.value, b.value, a) + chain(0.0F, a.value, b);
  }
  PETKIN_INLINE friend Dual operator/(const Dual& a, const Dual& b) {
    const Lanes inverse = 1.0F / b.value;
    const Lanes quotient = a.value * inverse;
    return chain(quotient, inverse, a) - chain(0.0F, quotient * inverse, b);
  }
  PETKIN_INLINE friend Dual operator+(float a, const Dual& b) { return {a + b.value, b.slope}; }
  PETKIN_INLINE friend Dual operator-(float a, const Dual& b) {
    return chain(a - b.value, -1.0F, b);
  }
  PETKIN_INLINE friend Dual operator*(float a, const Dual& b) { return chain(a * b.value, a, b); }
  PETKIN_INLINE friend Dual sqrt(const Dual& a) {
    const Lanes root = sqrt(a.value);
    return chain(root, 0.5F / root, a);
  }
};

}  // namespace petkin
