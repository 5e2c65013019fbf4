// What is left of a formula without its numbers.
//
// One walk both lists the holes and fills them, so the two agree on their
// order.

#include "passes/batch/Skeleton.h"

#include "passes/analysis/Online.h"
#include "passes/rangeify/WriteKernel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

/// Whether `formula` has no steps, no totals, no index from data and no loop
/// within another.
static bool isPlain(const Formula &formula) {
  return !formula.time && !formula.stores.empty() &&
         !hasNestedReductions(formula) &&
         llvm::none_of(formula.getNodes(),
                       [](auto *node) { return node->kind == Node::Clamp; }) &&
         llvm::none_of(formula.stores, [](const Store &store) {
           return store.combiner || store.isTotal;
         });
}

bool isPlainMap(const Formula &formula) {
  return isPlain(formula) && formula.getReductions().empty() &&
         llvm::all_of(formula.stores,
                      [](const Store &store) { return store.ranges.empty(); });
}

/// The bits of a constant that an argument of 32 bits can carry.
static std::optional<int64_t> getBits(const Node *node) {
  if (!node->is<arith::ConstantOp>())
    return std::nullopt;
  Attribute value = node->attributes.get("value");
  auto real = dyn_cast<FloatAttr>(value);
  APInt bits = real ? real.getValue().bitcastToAPInt()
                    : cast<IntegerAttr>(value).getValue();
  if (bits.getBitWidth() == 1 || !bits.isSignedIntN(32) ||
      bits.getSExtValue() == std::numeric_limits<int32_t>::min() ||
      (real && bits.getBitWidth() != 32))
    return std::nullopt;
  return bits.getSExtValue();
}

/// Whether `node` is expanded alike, and gives the same bits, whether or not
/// its operands are constants.
static bool ignoresConstants(const Node *node) {
  return node->is<arith::AddFOp>() || node->is<arith::SubFOp>() ||
         node->is<arith::MulFOp>() || node->is<arith::CmpFOp>() ||
         node->is<arith::AddIOp>() || node->is<arith::SubIOp>() ||
         node->is<arith::MulIOp>() || node->is<arith::CmpIOp>() ||
         node->is<arith::SelectOp>();
}

namespace {
/// Copies a formula into `to`, with `fill` asked for each hole in turn, and
/// notes all else in `key`.
class SkeletonWalk {
public:
  using Fill = function_ref<IndexExpr(IndexExpr old, bool isConstant)>;

  SkeletonWalk(const Formula &from, Formula &to, Fill fill)
      : from(from), to(to), algebra(to.getAlgebra()), fill(fill),
        isMap(isPlainMap(from)) {}
  void run();

  std::vector<uintptr_t> key;

private:
  void note(size_t number) { key.push_back(number); }
  void note(const void *pointer) { note(reinterpret_cast<uintptr_t>(pointer)); }
  void noteArgument(Value argument);
  const Node *lookUp(const Node *node);
  IndexExpr copy(const Atom *atom);
  IndexExpr copyNumber(IndexExpr number);
  IndexExpr copy(IndexExpr expr, bool isAddress = false);
  Ranges copyLoop(ArrayRef<IndexExpr> loop);
  const Node *copyConstant(const Node *node, int64_t bits);
  const Node *copy(const Node *node);

  const Formula &from;
  Formula &to;
  IndexAlgebra &algebra;
  Fill fill;
  bool isMap;
  /// The ranges in the order in which they were met, and their copies.
  Index ranges, newRanges;
  /// The position of each node in the walk, and its copy.
  DenseMap<const Node *, std::pair<size_t, const Node *>> copies;
  /// Buffers and scalars are numbered among themselves, without the sizes.
  DenseMap<Value, size_t> argumentNumbers;
};
} // namespace

void SkeletonWalk::noteArgument(Value argument) {
  if (argumentNumbers.empty())
    for (Value each : cast<BlockArgument>(argument).getOwner()->getArguments())
      if (!each.getType().isIndex())
        argumentNumbers.try_emplace(each, argumentNumbers.size());
  note(argumentNumbers.at(argument));
}

const Node *SkeletonWalk::lookUp(const Node *node) {
  auto [position, copied] = copies.lookup(node);
  note(position);
  return copied;
}

IndexExpr SkeletonWalk::copyNumber(IndexExpr number) {
  std::optional<int64_t> constant = number.getConstant();
  if (isMap || !constant)
    return fill(number, /*isConstant=*/false);
  note(size_t(*constant));
  return algebra.getConstant(*constant);
}

Ranges SkeletonWalk::copyLoop(ArrayRef<IndexExpr> loop) {
  note(loop.size());
  return keepRanges(llvm::map_to_vector(
      loop, [&](IndexExpr range) { return copy(range.getAtom()); }));
}

IndexExpr SkeletonWalk::copy(const Atom *atom) {
  note(size_t(atom->kind));
  if (atom->kind == Atom::Range) {
    size_t number = llvm::find(ranges, atom->expr) - ranges.begin();
    note(number);
    if (number == ranges.size()) {
      ranges.push_back(atom->expr);
      newRanges.push_back(algebra.makeRange(copyNumber(atom->rhs)));
    }
    return newRanges[number];
  }
  IndexExpr lhs = copy(atom->lhs), rhs = copy(atom->rhs);
  return atom->kind == Atom::Quotient    ? lhs / rhs
         : atom->kind == Atom::Remainder ? lhs % rhs
                                         : min(lhs, rhs);
}

IndexExpr SkeletonWalk::copy(IndexExpr expr, bool isAddress) {
  IndexExpr offset = expr.getAlgebra().getConstant(0);
  IndexExpr sum = algebra.getConstant(0);
  for (const WeightedTerm &term : getWeightedTerms(expr)) {
    if (term.varying.empty()) {
      offset = term.weight;
      continue;
    }
    bool isUnit = term.weight == 1 || term.weight == -1;
    note(term.varying.size());
    note(size_t(isUnit ? *term.weight.getConstant() : 0));
    IndexExpr product = isUnit ? algebra.getConstant(*term.weight.getConstant())
                               : copyNumber(term.weight);
    for (const Atom *atom : term.varying)
      product = product * copy(atom);
    sum = sum + product;
  }
  note(size_t(0));
  return sum +
         (isAddress ? fill(offset, /*isConstant=*/false) : copyNumber(offset));
}

const Node *SkeletonWalk::copyConstant(const Node *node, int64_t bits) {
  IndexExpr value = fill(from.getAlgebra().getConstant(bits), true);
  if (value == bits)
    return to.add(*node);
  unsigned width = node->type.getIntOrFloatBitWidth();
  Type word = IntegerType::get(to.getContext(), std::max(width, 32U));
  const Node *given =
      to.add({.kind = Node::Index, .type = word, .exprs = {value}});
  if (node->type == word)
    return given;
  return width < 32 ? to.apply<arith::TruncIOp>(node->loc, node->type, given)
                    : to.apply<arith::BitcastOp>(node->loc, node->type, given);
}

const Node *SkeletonWalk::copy(const Node *node) {
  Node copied = *node;
  note(size_t(node->kind));
  note(node->name ? node->name->getAsOpaquePointer() : nullptr);
  note(node->attributes.getAsOpaquePointer());
  note(size_t(node->number));
  note(size_t(node->combiner));
  note(node->operands.size());
  note(node->exprs.size());
  if (node->source)
    noteArgument(node->source);
  for (const Node *&operand : copied.operands)
    operand = lookUp(operand);
  copied.mask = lookUp(node->mask);
  for (IndexExpr &expr : copied.exprs)
    expr = node->isLoop() ? copy(expr.getAtom())
                          : copy(expr, /*isAddress=*/node->kind == Node::Load);
  return to.add(std::move(copied));
}

void SkeletonWalk::run() {
  to.rows = copyLoop(from.rows);
  std::vector<const Node *> nodes = from.getNodes();
  DenseSet<const Node *> fixed;
  for (const Node *node : nodes)
    if (!ignoresConstants(node))
      fixed.insert_range(node->operands);
  for (auto [position, node] : llvm::enumerate(nodes)) {
    std::optional<int64_t> bits =
        !isMap || fixed.contains(node) ? std::nullopt : getBits(node);
    note(node->type.getAsOpaquePointer());
    note(size_t(bits.has_value()));
    const Node *copied = bits ? copyConstant(node, *bits) : copy(node);
    copies[node] = {position + 1, copied};
  }
  note(nodes.size());
  for (Store store : from.stores) {
    noteArgument(store.target);
    store.value = lookUp(store.value);
    store.ranges = copyLoop(store.ranges);
    store.address = copy(store.address, /*isAddress=*/true);
    to.stores.push_back(store);
  }
}

std::optional<Skeleton> getSkeleton(kernel::FuncOp kernel,
                                    const Formula &formula) {
  bool hasSizes =
      llvm::any_of(kernel.getArgumentTypes(), llvm::IsaPred<IndexType>);
  if (!isPlainMap(formula) && (hasSizes || !isPlain(formula)))
    return std::nullopt;
  Skeleton skeleton;
  auto keep = [&](IndexExpr old, bool isConstant) {
    skeleton.holes.push_back(old);
    skeleton.isConstant.push_back(isConstant);
    return old;
  };
  Formula copy(formula.getAlgebra(), formula.getContext());
  SkeletonWalk walk(formula, copy, keep);
  walk.run();
  skeleton.key = std::move(walk.key);
  for (BlockArgument argument : kernel.getArguments()) {
    if (argument.getType().isIndex())
      continue;
    for (const void *part :
         {argument.getType().getAsOpaquePointer(),
          kernel.getArgAttr(argument.getArgNumber(), kernel::kAlignAttr)
              .getAsOpaquePointer()})
      skeleton.key.push_back(reinterpret_cast<uintptr_t>(part));
  }
  return skeleton;
}

void fillSkeleton(const Formula &formula, ArrayRef<IndexExpr> holes,
                  Formula &filled) {
  auto takeNext = [&](IndexExpr, bool) { return holes.consume_front(); };
  SkeletonWalk(formula, filled, takeNext).run();
}

} // namespace frit
