// Sums and matrix products in an accumulator type `T`.
//
// The IR leaves the order of a sum open. `order` picks one: 0 starts at the
// first term, and any other number starts elsewhere and wraps around.

#ifndef FRIT_TOOLS_INTERPRETER_SUMS_H
#define FRIT_TOOLS_INTERPRETER_SUMS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Parallel.h"

#include <cstdint>

namespace frit::interpreter {

/// Which of `count` terms comes at `step`.
inline int64_t getTerm(int64_t step, int64_t count, unsigned order) {
  if (order == 0)
    return step;
  int64_t term = (step + count * order * 5 / 13 + order) % count;
  return order % 2 ? count - 1 - term : term;
}

/// The sum of `term(i)` for `i` in [begin, end): blocks in sequence, and the
/// blocks pairwise.
template <typename T, typename Term>
T sum(int64_t begin, int64_t end, unsigned order, Term term) {
  constexpr int64_t kBlock = 256;
  int64_t count = end - begin;
  if (count > kBlock)
    return sum<T>(begin, begin + count / 2, order, term) +
           sum<T>(begin + count / 2, end, order, term);
  T total = 0;
  for (int64_t step = 0; step < count; ++step)
    total += term(begin + getTerm(step, count, order));
  return total;
}

/// Adds the product of `a` [m, k] and `b` [k, n] to `c` [m, n].
template <typename T>
void multiply(const T *a, const T *b, T *c, int64_t m, int64_t k, int64_t n,
              unsigned order) {
  auto row = [=](size_t i) {
    for (int64_t step = 0; step < k; ++step) {
      int64_t p = getTerm(step, k, order);
      T factor = a[i * k + p];
      for (int64_t j = 0; j < n; ++j)
        c[i * n + j] += factor * b[p * n + j];
    }
  };
  constexpr int64_t kWorthThreads = 1 << 22;
  if (m * k * n >= kWorthThreads)
    return llvm::parallelFor(0, m, row);
  for (int64_t i = 0; i < m; ++i)
    row(i);
}

} // namespace frit::interpreter

#endif // FRIT_TOOLS_INTERPRETER_SUMS_H
