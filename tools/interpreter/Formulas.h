// The formulas that the `fused` ops are made of, on tensors of the type `T`
// that an op computes in: float or double.

#ifndef FRIT_TOOLS_INTERPRETER_FORMULAS_H
#define FRIT_TOOLS_INTERPRETER_FORMULAS_H

#include "dialects/fused/FusedOps.h"
#include "tools/interpreter/Sums.h"
#include "tools/interpreter/Tensor.h"

#include <cmath>
#include <numbers>

namespace frit::interpreter {

template <typename T>
T activate(fused::Activation kind, T x) {
  using enum fused::Activation;
  constexpr T kRoot2 = std::numbers::sqrt2;
  constexpr T kRoot2OverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  // clang-format off
  switch (kind) {
  case Relu:     return x <= 0 ? 0 : x;
  case Sigmoid:  return 1 / (1 + std::exp(-x));
  case Silu:     return x / (1 + std::exp(-x));
  case Gelu:     return x / 2 * (1 + std::erf(x / kRoot2));
  case GeluTanh: return x / 2 * (1 + std::tanh(kRoot2OverPi * (x + T(0.044715) * x * x * x)));
  case Tanh:     return std::tanh(x);
  case Exp:      return std::exp(x);
  case Log:      return std::log(x);
  case Sqrt:     return std::sqrt(x);
  case Rsqrt:    return 1 / std::sqrt(x);
  case Recip:    return 1 / x;
  case Neg:      return -x;
  case Abs:      return std::abs(x);
  case Sin:      return std::sin(x);
  case Cos:      return std::cos(x);
  case Tan:      return std::tan(x);
  case Atan:     return std::atan(x);
  case Round:    return std::rint(x);
  }
  // clang-format on
  llvm_unreachable("unknown activation");
}

template <typename T>
struct Formulas {
  using Array = Dense<T>;
  using Row = llvm::MutableArrayRef<T>;
  /// Takes the scaled product of a query and a key, and its index [b, h, i, j],
  /// to the score that softmax reads.
  using Score = llvm::function_ref<T(T, llvm::ArrayRef<int64_t>)>;

  /// The type that the operands of a matrix product are rounded to.
  ElementType factorType;
  unsigned order;

  template <typename Term>
  T total(size_t count, Term term) const {
    return sum<T>(0, count, order, term);
  }

  /// Calls `visit` on each row along the last axis.
  template <typename Visit>
  static void forEachRow(Array &x, Visit visit) {
    for (int64_t start = 0; start < x.size(); start += x.shape.back())
      visit(Row(x.elements).slice(start, x.shape.back()));
  }

  static Array activation(fused::Activation kind, Array x) {
    for (T &element : x.elements)
      element = activate(kind, element);
    return x;
  }

  void softmax(Row x) const {
    T largest = -INFINITY;
    for (T element : x)
      largest = std::max(largest, element);
    for (T &element : x)
      element = std::exp(element - largest);
    T denominator = total(x.size(), [&](int64_t i) { return x[i]; });
    for (T &element : x)
      element /= denominator;
  }

  /// The mean, and the biased variance about it.
  std::pair<T, T> moments(llvm::ArrayRef<T> x) const {
    T n = x.size();
    T mean = total(x.size(), [&](int64_t i) { return x[i]; }) / n;
    auto square = [&](int64_t i) { return (x[i] - mean) * (x[i] - mean); };
    return {mean, total(x.size(), square) / n};
  }

  /// layer_norm if `centred`, and otherwise rms_norm, before γ and β.
  Array normalize(Array input, T eps, bool centred) const {
    forEachRow(input, [&](Row x) {
      T n = x.size();
      T mean =
          centred ? total(x.size(), [&](int64_t i) { return x[i]; }) / n : 0;
      for (T &element : x)
        element -= mean;
      T variance = total(x.size(), [&](int64_t i) { return x[i] * x[i]; }) / n;
      for (T &element : x)
        element /= std::sqrt(variance + eps);
    });
    return input;
  }

  /// The product of `x` [..., K] and `w` [K, N].
  Array matmul(Array x, Array w) const {
    for (Array *factor : {&x, &w})
      for (T &element : factor->elements)
        element = factorType.round(element);
    Shape shape = x.shape;
    int64_t k = shape.pop_back_val(), m = *countElements(shape), n = w.shape[1];
    shape.push_back(n);
    Array y(shape);
    multiply(x.elements.data(), w.elements.data(), y.elements.data(), m, k, n,
             order);
    return y;
  }

  static Array rope(Array x, const Array &cos, const Array &sin,
                    bool interleaved) {
    int64_t pairs = cos.shape[1], row = 0;
    forEachRow(x, [&](Row features) {
      int64_t t = row++ % x.shape[2];
      for (int64_t j = 0; j < pairs; ++j) {
        T &a = features[interleaved ? 2 * j : j];
        T &b = features[interleaved ? 2 * j + 1 : j + pairs];
        T c = cos.at({t, j}), s = sin.at({t, j});
        std::tie(a, b) = std::pair(a * c - b * s, b * c + a * s);
      }
    });
    return x;
  }

  Array attention(const Array &q, const Array &k, const Array &v, T scale,
                  Score score) const {
    int64_t heads = q.shape[1], groups = k.shape[1];
    Array y({q.shape[0], heads, q.shape[2], v.shape[3]});
    T *next = y.elements.data();
    forEachIndex({q.shape[0], heads}, [&](const Index &head) {
      int64_t b = head[0], h = head[1], g = h * groups / heads, i = 0;
      Array p = matmul(getHead(q, b, h), getHead(k, b, g).permute({1, 0}));
      forEachRow(p, [&](Row s) {
        for (int64_t j = 0; j < int64_t(s.size()); ++j)
          s[j] = score(scale * s[j], {b, h, i, j});
        if (llvm::all_of(s, [](T element) { return element == -INFINITY; }))
          llvm::fill(s, 0);
        else
          softmax(s);
        ++i;
      });
      next = llvm::copy(matmul(p, getHead(v, b, g)).elements, next);
    });
    return y;
  }

  /// Returns y, and leaves the final state in `h`.
  Array selectiveScan(const Array &x, const Array &delta, const Array &a,
                      const Array &p, const Array &q, Array &h) const {
    // Row-major order takes the steps of each channel in sequence.
    return Array::generate(x.shape, [&](const Index &at) {
      int64_t b = at[0], t = at[1], c = at[2], states = a.shape[1];
      T step = delta.at(at);
      for (int64_t n = 0; n < states; ++n)
        h.at({b, c, n}) = std::exp(step * a.at({c, n})) * h.at({b, c, n}) +
                          step * p.at({b, t, n}) * x.at(at);
      return total(
          states, [&](int64_t n) { return q.at({b, t, n}) * h.at({b, c, n}); });
    });
  }

  /// Returns y, and leaves the final state in `m`.
  Array gatedDeltaNet(const Array &q, const Array &k, const Array &v,
                      const Array &g, const Array &beta, Array &m) const {
    // Column j of M meets only v[j] and y[j], so each moves on by itself.
    return Array::generate(v.shape, [&](const Index &at) {
      int64_t b = at[0], t = at[1], h = at[2], j = at[3], n = k.shape[3];
      auto column = [&](int64_t i) -> T & { return m.at({b, h, i, j}); };
      auto dot = [&](const Array &x) {
        return total(n,
                     [&](int64_t i) { return x.at({b, t, h, i}) * column(i); });
      };
      T decay = std::exp(g.at({b, t, h}));
      for (int64_t i = 0; i < n; ++i)
        column(i) *= decay;
      T d = beta.at({b, t, h}) * (v.at(at) - dot(k));
      for (int64_t i = 0; i < n; ++i)
        column(i) += k.at({b, t, h, i}) * d;
      return dot(q) / std::sqrt(T(n));
    });
  }

private:
  static Array getHead(const Array &x, int64_t b, int64_t h) {
    return Array::generate({x.shape[2], x.shape[3]}, [&](const Index &i) {
      return x.at({b, h, i[0], i[1]});
    });
  }
};

} // namespace frit::interpreter

#endif // FRIT_TOOLS_INTERPRETER_FORMULAS_H
