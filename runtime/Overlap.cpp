// Whether two strided tensors share a byte.
//
// Count the bytes of an element as one more axis. A byte of `a` then lies at
// Σ i·stride from a's first byte, and one of `b` at Σ j·stride before b's last.
// They are the same if both sums together make the distance between those two.
// So the question is whether a sum of bounded multiples can reach a number. The
// search takes the largest stride first, where few multiples are possible.

#include "runtime/Overlap.h"

#include "runtime/Tensors.h"

#include <algorithm>
#include <array>
#include <numeric>

using namespace frit::runtime;

namespace {

/// Each tensor spans less than 2^63 bytes, so no sum here overflows.
using Bytes = uint64_t;

class Search {
public:
  /// Returns the distance from the tensor's first byte to its last.
  Bytes addAxes(const DLTensor &tensor) {
    Bytes size = tensor.dtype.bits / 8, reach = add(1, size - 1);
    for (int axis = 0; axis < tensor.ndim; ++axis)
      reach += add(getStride(tensor, axis) * size, tensor.shape[axis] - 1);
    return reach;
  }

  bool mayReach(Bytes target) {
    std::ranges::sort(terms.begin(), terms.begin() + numTerms,
                      std::ranges::greater(), &Term::stride);
    for (size_t i = numTerms; i-- > 0;)
      terms[i].reach = terms[i + 1].reach + terms[i].stride * terms[i].most;
    return isFull || mayReach(0, target);
  }

private:
  struct Term {
    /// It adds from 0 to `most` times `stride`.
    Bytes stride = 0, most = 0;
    /// The largest sum of it and the terms after it.
    Bytes reach = 0;
  };

  Bytes add(Bytes stride, Bytes most) {
    if (stride == 0 || most == 0)
      return 0;
    auto *term = std::ranges::find(terms.data(), &terms[numTerms], stride,
                                   &Term::stride);
    if (term == &terms.back()) {
      isFull = true;
    } else {
      numTerms += term == &terms[numTerms];
      *term = {stride, term->most + most};
    }
    return stride * most;
  }

  /// Whether some leading terms have a common divisor, and the others cannot
  /// make up what `target` leaves when it is divided by that.
  bool missesRemainder(size_t first, Bytes target) const {
    Bytes divisor = 0;
    for (size_t i = first; i < numTerms; ++i) {
      divisor = std::gcd(divisor, terms[i].stride);
      if (target % divisor > terms[i + 1].reach)
        return true;
    }
    return false;
  }

  bool mayReach(size_t first, Bytes target) {
    const Term &term = terms[first];
    if (target == 0)
      return true;
    if (target > term.reach || missesRemainder(first, target))
      return false;
    Bytes rest = terms[first + 1].reach;
    Bytes least = target > rest ? (target - rest - 1) / term.stride + 1 : 0;
    Bytes most = std::min(term.most, target / term.stride);
    for (Bytes count = least; count <= most; ++count)
      if (--stepsLeft < 0 || mayReach(first + 1, target - count * term.stride))
        return true;
    return false;
  }

  /// One for each different stride. Those after them are empty.
  std::array<Term, 32> terms;
  size_t numTerms = 0;
  bool isFull = false;
  int stepsLeft = 1 << 12;
};

} // namespace

bool frit::runtime::areDisjoint(const DLTensor &a, const DLTensor &b,
                                int64_t distance) {
  Search search;
  search.addAxes(a);
  return !search.mayReach(search.addAxes(b) + distance);
}
