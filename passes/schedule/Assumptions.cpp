// What a variant of a kernel may assume of its run-time sizes.

#include "passes/schedule/Assumptions.h"

#include "dialects/common/SizeHints.h"
#include "passes/schedule/Schedules.h"
#include "passes/schedule/scan/ScalarScans.h"

using namespace mlir;

namespace frit {

Conditions leaveFewResults(Formula &formula, const Target &target) {
  constexpr int64_t kTile = 64, kMostKeys = 256, kFewRows = 4;
  IndexAlgebra &algebra = formula.getAlgebra();
  SmallVector<const Node *> reductions = formula.getReductions();
  IndexExpr results = algebra.countPoints(formula.rows);
  if (target.kind != Target::Cuda || !target.int64 || results.getConstant() ||
      formula.time)
    return {};
  int64_t lines = 2 * target.processors * kTile;
  if (hasNestedReductions(formula)) {
    Conditions few = {lines - results,
                      kMostKeys -
                          algebra.countPoints(reductions.back()->exprs)};
    return few[1].isNegative() ? Conditions() : few;
  }
  auto isPlain = [&](const Node *node) {
    return node->kind == Node::Reduce &&
           algebra.countPoints(node->exprs).getConstant() >= kTile;
  };
  if (!reductions.empty() && llvm::all_of(reductions, isPlain) &&
      !formula.hasTotals())
    return {kFewRows * target.processors - results};
  if (formula.rows.size() < 2 || reductions.size() != 1 ||
      reductions[0]->kind != Node::Contract)
    return {};
  return {lines * kTile - results};
}

void assumeAligned(SizeArgument &size) {
  auto [least, most] = size.symbol.getInterval();
  if (most < kAligned)
    return;
  size.multiple = kAligned;
  if (most < Interval::kInfinity)
    size.symbol = size.symbol.getAlgebra().makeSymbol({least, most / kAligned});
}

bool isLikelyUnaligned(IndexExpr size) {
  return getLikelyValue(size).value_or(0) % kAligned != 0;
}

/// The length of each reduction, and of each loop of stores within a row.
static SmallVector<IndexExpr> getLoopLengths(const Formula &formula) {
  IndexAlgebra &algebra = formula.getAlgebra();
  SmallVector<IndexExpr> lengths;
  for (const Node *reduction : formula.getReductions())
    lengths.push_back(algebra.countPoints(reduction->exprs));
  for (const Store &store : formula.stores)
    if (!store.ranges.empty())
      lengths.push_back(algebra.countPoints(store.ranges));
  return lengths;
}

Conditions boundRows(const Formula &formula,
                     MutableArrayRef<SizeArgument> sizes) {
  constexpr int64_t kLongest = 16384;
  IndexAlgebra &algebra = formula.getAlgebra();
  SmallVector<IndexExpr> lengths = getLoopLengths(formula);
  if (lengths.size() < 2 || !llvm::all_equal(lengths) || formula.time ||
      formula.hasTotals() || hasNestedReductions(formula) ||
      prefersColumns(formula))
    return {};
  std::optional<int64_t> likely = getLikelyValue(lengths[0]);
  for (SizeArgument &size : sizes) {
    if (lengths[0] != size.symbol * size.multiple || !likely ||
        *likely < 2 * kAligned || *likely > kLongest)
      continue;
    auto bound = int64_t(llvm::bit_ceil<uint64_t>(*likely)) / size.multiple;
    size.symbol = algebra.makeSymbol({0, bound});
    return {bound - size.symbol};
  }
  return {};
}

Conditions leaveManyShortRows(const Formula &formula, const Target &target) {
  // At 8 threads a row, so many rows give a multiprocessor 8 warps.
  constexpr int64_t kLikely = 8, kRowsPerProcessor = 32;
  // A row that is read several times gains sooner from whole vectors.
  constexpr int64_t kLongestReadOnce = 1024, kLongest = 256;
  SmallVector<IndexExpr> lengths = getLoopLengths(formula);
  if (formula.time && lengths.empty() && hasScalarSteps(formula) &&
      planPrefixScan(formula, target, /*mayCut=*/false))
    lengths = {getExtent(formula.time)};
  else if (formula.time || formula.getReductions().empty())
    return {};
  auto isPlain = [](const Node *node) { return node->kind == Node::Reduce; };
  if (target.kind != Target::Cuda || !target.int64 || formula.hasTotals() ||
      !llvm::all_of(formula.getReductions(), isPlain) ||
      !llvm::all_equal(lengths) || getLikelyValue(lengths[0]))
    return {};
  // The length must be a multiple of one symbol, plus a constant.
  ArrayRef<Term> terms = lengths[0].getTerms();
  int64_t constant =
      terms.back().factors.empty() ? terms.back().coefficient : 0;
  IndexExpr spare = formula.getAlgebra().countPoints(formula.rows) -
                    kRowsPerProcessor * target.processors;
  if (terms.size() != (constant ? 2 : 1) || terms[0].factors.size() != 1 ||
      terms[0].factors[0]->kind != Atom::Symbol || spare.isNegative() ||
      constant > kLongest)
    return {};
  setHint(terms[0].factors[0]->expr,
          llvm::divideCeilSigned(kLikely - constant, terms[0].coefficient));
  bool readsOnce = llvm::all_of(
      formula.stores, [](const Store &store) { return store.ranges.empty(); });
  return {spare, (readsOnce ? kLongestReadOnce : kLongest) - lengths[0]};
}

} // namespace frit
