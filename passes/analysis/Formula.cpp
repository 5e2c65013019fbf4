// What each element of a kernel's outputs is: a `kernel.func` as a graph.

#include "passes/analysis/Formula.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

bool Node::dependsOnAny(ArrayRef<IndexExpr> some) const {
  return llvm::any_of(some, [&](IndexExpr range) { return dependsOn(range); });
}

std::optional<double> Node::getFloat() const {
  auto value =
      is<arith::ConstantOp>() ? attributes.getAs<FloatAttr>("value") : nullptr;
  return value ? std::optional(value.getValueAsDouble()) : std::nullopt;
}

Value Node::createOp(OpBuilder &builder, ValueRange values) const {
  auto lanes =
      values.empty() ? VectorType() : dyn_cast<VectorType>(values[0].getType());
  OperationState state(loc, *name);
  state.addOperands(values);
  state.addAttributes(attributes.getValue());
  for (Type result : resultTypes)
    state.addTypes(lanes ? Type(lanes.clone(result)) : result);
  return builder.create(state)->getResult(number);
}

static auto getIdentity(const Node &node) {
  return std::tie(node.kind, node.type, node.operands, node.exprs, node.source,
                  node.mask, node.combiner, node.name, node.attributes,
                  node.number);
}

const Node *Formula::add(Node node) {
  size_t hash = llvm::hash_combine(
      node.kind, node.type, llvm::hash_combine_range(node.operands),
      llvm::hash_combine_range(node.exprs), node.source, node.mask,
      node.attributes, node.name ? node.name->getAsOpaquePointer() : nullptr);
  for (auto [key, known] : llvm::make_range(byHash.equal_range(hash)))
    if (getIdentity(*known) == getIdentity(node))
      return known;
  Node &added = nodes.emplace_back(std::move(node));
  added.id = nodes.size();
  link(added);
  byHash.emplace(hash, &added);
  return &added;
}

void Formula::link(Node &node) {
  if (!node.loc)
    node.loc = builder.getUnknownLoc();
  node.inputs = node.operands;
  if (node.mask)
    node.inputs.push_back(node.mask);

  llvm::SmallSetVector<IndexExpr, 4> ranges;
  for (IndexExpr expr : node.exprs) {
    for (const Atom *atom : expr.getRanges()) {
      if (const Node *clamp = getClamp(atom->expr))
        node.inputs.push_back(clamp);
      else
        ranges.insert(atom->expr);
    }
  }
  for (const Node *input : node.inputs)
    ranges.insert_range(input->ranges);
  if (node.isLoop())
    ranges.set_subtract(node.exprs);
  node.ranges.assign(ranges.begin(), ranges.end());

  if (node.kind == Node::Clamp) {
    lastRange = node.variable = algebra.makeDistinctRange(node.exprs[0]);
    clamps[node.variable] = &node;
  }
}

const Node *Formula::getConstant(TypedAttr value, Location loc) {
  return apply<arith::ConstantOp>(loc, value.getType(), {},
                                  builder.getNamedAttr("value", value));
}

const Node *Formula::getMask(ArrayRef<IndexExpr> conditions) {
  Node mask = {.kind = Node::Mask, .type = builder.getI1Type()};
  for (IndexExpr condition : conditions)
    if (!condition.isNonNegative() &&
        !llvm::is_contained(mask.exprs, condition))
      mask.exprs.push_back(condition);
  return mask.exprs.empty() ? nullptr : add(mask);
}

const Node *Formula::getFloat(double value, Type type) {
  return getConstant(builder.getFloatAttr(type, value),
                     builder.getUnknownLoc());
}

const Node *Formula::equals(const Node *value, double constant) {
  auto equal =
      arith::CmpFPredicateAttr::get(getContext(), arith::CmpFPredicate::OEQ);
  return apply<arith::CmpFOp>(value->loc, builder.getI1Type(),
                              {value, getFloat(constant, value->type)},
                              builder.getNamedAttr("predicate", equal));
}

const Node *Formula::select(const Node *condition, const Node *a,
                            const Node *b) {
  return apply<arith::SelectOp>(condition->loc, a->type, {condition, a, b});
}

const Node *Formula::withOperand(const Node *node, unsigned number,
                                 const Node *other) {
  Node copy = *node;
  copy.operands[number] = other;
  return add(std::move(copy));
}

const Node *
Formula::replace(const Node *root,
                 DenseMap<const Node *, const Node *> &replacements) {
  for (const Node *node : collect(root)) {
    if (replacements.contains(node))
      continue;
    Node copy = *node;
    for (const Node *&operand : copy.operands)
      operand = replacements.at(operand);
    replacements[node] = add(std::move(copy));
  }
  return replacements.at(root);
}

IndexExpr Formula::makeRange(IndexExpr extent) {
  IndexExpr range = lastRange ? algebra.getRangeAfter(lastRange, extent)
                              : algebra.makeRange(extent);
  if (range != 0)
    lastRange = range;
  return range;
}

Index Formula::getInnerRanges(ArrayRef<IndexExpr> extents, Level level) {
  Index index;
  unsigned position = 0;
  for (IndexExpr extent : extents) {
    IndexExpr &range = innerRanges[{level, position, extent}];
    if (!range)
      levels[range = makeRange(extent)] = level;
    index.push_back(range);
    position += range != 0;
  }
  return index;
}

std::optional<Formula::Level> Formula::getLevel(IndexExpr range) const {
  auto found = levels.find(range);
  return found == levels.end() ? std::nullopt : std::optional(found->second);
}

std::vector<const Node *>
Formula::collect(ArrayRef<const Node *> roots,
                 function_ref<bool(const Node *)> known) {
  llvm::SetVector<const Node *, std::vector<const Node *>> found;
  found.insert_range(roots);
  for (size_t next = 0; next < found.size(); ++next)
    if (!known || !known(found[next]))
      found.insert_range(found[next]->inputs);
  std::vector<const Node *> sorted = found.takeVector();
  llvm::sort(sorted, [](auto *a, auto *b) { return a->id < b->id; });
  return sorted;
}

SmallVector<const Node *, 2> Formula::getInputs(const Store &store) const {
  SmallVector<const Node *, 2> inputs = {store.value};
  for (const Atom *range : store.address.getRanges())
    if (const Node *clamp = getClamp(range->expr))
      inputs.push_back(clamp);
  return inputs;
}

std::vector<const Node *> Formula::getNodes() const {
  SmallVector<const Node *> roots;
  for (const Store &store : stores)
    roots.append(getInputs(store));
  for (const Carry &carry : carries)
    roots.append({carry.state, carry.initial, carry.next});
  if (order)
    roots.push_back(order->key);
  return collect(roots);
}

SmallVector<const Node *> Formula::getReductions() const {
  return llvm::filter_to_vector(
      getNodes(), [](const Node *node) { return node->isReduction(); });
}

void Formula::substitute(const DenseMap<IndexExpr, IndexExpr> &replacements) {
  DenseMap<IndexExpr, IndexExpr> all = replacements;
  auto rewrite = [&](IndexExpr &expr) {
    expr = expr.substitute([&](IndexExpr found) { return all.lookup(found); });
  };
  auto rewriteLoop = [&](auto &ranges) {
    llvm::for_each(ranges, rewrite);
    llvm::erase(ranges, 0);
  };

  DenseMap<const Node *, const Node *> rewritten;
  for (const Node *old : getNodes()) {
    Node node = *old;
    for (const Node *&operand : node.operands)
      operand = rewritten.at(operand);
    node.mask = rewritten.lookup(node.mask);
    if (node.isLoop())
      rewriteLoop(node.exprs);
    else
      llvm::for_each(node.exprs, rewrite);
    const Node *added = rewritten[old] = add(std::move(node));
    if (old->variable)
      all[old->variable] = added->variable;
  }
  rewriteLoop(rows);
  for (auto [old, replacement] : replacements)
    if (std::optional<Level> level = getLevel(old); level && replacement != 0)
      levels[replacement] = *level;
  for (Store &store : stores) {
    store.value = rewritten.at(store.value);
    rewrite(store.address);
    rewriteLoop(store.ranges);
  }
  for (Carry &carry : carries) {
    for (const Node **node : {&carry.state, &carry.initial, &carry.next})
      *node = rewritten.at(*node);
    rewriteLoop(carry.ranges);
  }
  if (order)
    order->key = rewritten.at(order->key);
}

Ranges keepRanges(ArrayRef<IndexExpr> index) {
  return llvm::filter_to_vector<4>(index, [](IndexExpr i) { return i != 0; });
}

bool isKnownAhead(const Node *node) {
  return llvm::none_of(Formula::collect(node), [](const Node *input) {
    return input->isLoop() || input->kind == Node::State;
  });
}

int64_t getArithmeticCost(OperationName name) {
  constexpr int64_t kFunction = 16, kDivision = 8;
  StringRef op = name.stripDialect();
  if (op == "constant" || op == "yield" || op == "bitcast")
    return 0;
  if (op.contains("div") || op.starts_with("rem") || op.ends_with("sqrt"))
    return kDivision;
  bool isSimple =
      name.getDialectNamespace() != "math" || op.starts_with("abs") ||
      op.starts_with("is") ||
      llvm::is_contained({"fma", "floor", "ceil", "roundeven", "copysign"}, op);
  return isSimple ? 1 : kFunction;
}

} // namespace frit
