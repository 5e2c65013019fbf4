// Computes a formula's nodes at the points that a schedule picks.

#include "passes/schedule/emit/Evaluator.h"

#include "passes/schedule/emit/Arithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace frit {

Point Point::with(IndexExpr range, IndexExpr value) const {
  Point point = *this;
  point.values[range] = value;
  return point;
}

Point Point::with(ArrayRef<IndexExpr> ranges, IndexExpr position) const {
  Point point = *this;
  for (auto [range, value] : llvm::zip_equal(
           ranges,
           position.getAlgebra().unflatten(position, getExtents(ranges))))
    point.values[range] = value;
  return point;
}

bool Point::places(IndexExpr expr) const {
  return llvm::all_of(expr.getRanges(), [&](const Atom *range) {
    return values.contains(range->expr);
  });
}

IndexExpr Point::resolve(IndexExpr expr) const {
  return expr.substitute([&](IndexExpr range) { return values.lookup(range); });
}

Conditions Point::getBounds(ArrayRef<IndexExpr> ranges) const {
  return llvm::map_to_vector<4>(ranges, [&](IndexExpr range) {
    return getExtent(range) - 1 - values.at(range);
  });
}

//===----------------------------------------------------------------------===//
// What is known
//===----------------------------------------------------------------------===//

Value Evaluator::getArgument(Value value) const {
  return arguments.lookupOrDefault(value);
}

IndexExpr Evaluator::findLane(const Node *node, const Point &point) {
  for (IndexExpr range : node->ranges)
    if (IndexExpr lane = emitter.findLane(point[range]))
      return lane;
  return {};
}

Evaluator::Key Evaluator::getKey(const Node *node, const Point &point,
                                 int64_t lane) {
  return {node->id,
          llvm::map_to_vector<4>(
              node->ranges, [&](IndexExpr r) { return point[r].getAge(); }),
          lane != kAllLanes && findLane(node, point) ? lane : kAllLanes};
}

void Evaluator::define(const Node *node, const Point &point, Value value) {
  known[getKey(node, point, kAllLanes)] =
      findLane(node, point) ? value : emitter.extract(value, 0);
}

Value Evaluator::lookUp(const Node *node, const Point &point, int64_t lane) {
  auto found = known.find(getKey(node, point, lane));
  if (found != known.end() && isInScope(found->second, emitter.builder))
    return found->second;
  Value all = lane == kAllLanes ? Value() : lookUp(node, point, kAllLanes);
  return all ? emitter.extract(all, lane) : all;
}

//===----------------------------------------------------------------------===//
// Computing
//===----------------------------------------------------------------------===//

static IndexExpr pickLane(Emitter &emitter, IndexExpr expr, int64_t lane) {
  IndexExpr variable = lane < 0 ? IndexExpr() : emitter.findLane(expr);
  return variable ? expr.substitute(variable, emitter.algebra.getConstant(lane))
                  : expr;
}

IndexExpr Evaluator::resolve(IndexExpr expr, const Point &point, int64_t lane) {
  return expr.substitute([&](IndexExpr variable) {
    if (const Node *clamp = formula.getClamp(variable)) {
      if (point.places(variable))
        return point[variable];
      Value value = evaluate(clamp, point, lane);
      return clamped.at(value);
    }
    return variable.getRanges().empty()
               ? variable
               : pickLane(emitter, point[variable], lane);
  });
}

static SmallVector<const Node *> getClamps(const Node *node) {
  SmallVector<const Node *> clamps;
  for (const Node *holder : {node, node->mask})
    if (holder)
      llvm::copy_if(holder->inputs, std::back_inserter(clamps),
                    [](auto *input) { return input->kind == Node::Clamp; });
  return clamps;
}

Conditions Evaluator::resolveMask(const Node *mask, const Point &point,
                                  int64_t lane) {
  Conditions conditions;
  for (IndexExpr condition : mask->exprs)
    if (!llvm::is_contained(trusted, condition))
      conditions.push_back(resolve(condition, point, lane));
  return conditions;
}

/// Where a load or a clamp takes effect.
Conditions Evaluator::getConditions(const Node *node, const Point &point,
                                    int64_t lane) {
  Conditions conditions = point.getBounds(node->ranges);
  // No index is valid for an empty axis.
  for (const Node *clamp : getClamps(node))
    conditions.push_back(clamp->exprs[0] - 1);
  if (node->kind == Node::Clamp)
    conditions.push_back(node->exprs[0] - 1);
  for (IndexExpr &condition : conditions)
    condition = pickLane(emitter, condition, lane);
  if (node->mask)
    conditions.append(resolveMask(node->mask, point, lane));
  return conditions;
}

std::optional<Access> Evaluator::getAccess(const Node *node,
                                           const Point &point) {
  auto isPlaced = [&](const Node *clamp) {
    return point.places(clamp->variable);
  };
  if (node->kind != Node::Load || !llvm::all_of(getClamps(node), isPlaced))
    return std::nullopt;
  return locate(node, point);
}

Access Evaluator::locate(const Node *load, const Point &point) {
  return {getArgument(load->source), resolve(load->exprs[0], point, kAllLanes),
          getConditions(load, point, kAllLanes)};
}

static bool fitsWord(IndexExpr expr) {
  Interval interval = expr.getInterval();
  return llvm::isInt<32>(interval.low) && llvm::isInt<32>(interval.high);
}

/// Whether `formula` is a scan that needs `node` for nothing but its steps.
static bool servesOnlySteps(const Formula &formula, const Node *node) {
  if (formula.carries.empty())
    return false;
  auto outside =
      llvm::map_to_vector(formula.carries, std::mem_fn(&Carry::initial));
  for (const Store &store : formula.stores)
    if (store.isFinal)
      outside.append(formula.getInputs(store));
  return !llvm::is_contained(Formula::collect(outside), node);
}

/// The index, or each lane's, held within its axis. Notes a fault if it was
/// not.
Value Evaluator::clampIndex(const Node *node, const Point &point,
                            int64_t lane) {
  Emitter &e = emitter;
  IndexExpr last = max(node->exprs[0] - 1, 0);
  Value value = evaluate(node->operands[0], point, lane);
  Type type = e.indices.getType(last);
  // AVX2 compares words much more quickly than integers of 64 bits.
  if (auto widened = value.getDefiningOp<arith::ExtSIOp>();
      widened && Emitter::getWidth(value) > 1)
    value = widened.getIn();
  if (getElementTypeOrSelf(value).isInteger(64))
    type = getElementTypeOrSelf(value);
  else if (Emitter::getWidth(value) > 1 && fitsWord(last))
    type = e.builder.getI32Type();
  value = e.convert(value, type);
  Value inside = e.apply<arith::MinSIOp>(
      e.apply<arith::MaxSIOp>(value, e.zero(type)), e.index(last, type));

  // The code 0 stands for no fault.
  if (node->number == 0)
    return inside;
  Value fault =
      e.create<arith::CmpIOp>(arith::CmpIPredicate::ne, value, inside);
  Conditions conditions = getConditions(node, point, lane);
  // What all steps share is computed ahead of them, even if there are none.
  if (servesOnlySteps(formula, node))
    conditions.push_back(getExtent(formula.time) - 1);
  if (Value active = e.test(conditions))
    fault = e.apply<arith::AndIOp>(fault, active);
  if (Emitter::getWidth(fault) > 1)
    fault = e.create<vector::ReductionOp>(vector::CombiningKind::OR, fault);
  Type word = e.builder.getI32Type();
  e.create<kernel::WriteOp>(
      e.constant(e.builder.getIntegerAttr(word, node->number)),
      getArgument(node->source), e.zero(word), fault, /*align=*/4);
  return inside;
}

Value Evaluator::computeClamp(const Node *node, const Point &point,
                              int64_t lane) {
  auto name = [&](Value inside) {
    IndexExpr range = clamped[inside] =
        emitter.algebra.makeDistinctRange(node->exprs[0]);
    emitter.indices.bind(range, inside);
    return inside;
  };
  if (lane == kAllLanes || emitter.target.isGpu() || !getClamps(node).empty())
    return name(clampIndex(node, point, lane));
  // A CPU checks the indices of all lanes at once, with one branch.
  Value all = clampIndex(node, point, kAllLanes);
  for (int64_t k : llvm::seq(emitter.countLanes(findLane(node, point))))
    known[getKey(node, point, k)] = name(emitter.extract(all, k));
  return known.at(getKey(node, point, lane));
}

/// On a CPU, lanes that read one small table, such as a codebook, select among
/// all its entries by the bits of their indices. Null for any other node.
Value Evaluator::selectFromTable(const Node *node, const Point &point) {
  constexpr int64_t kMostEntries = 16, kFewestLanes = 8;
  Emitter &e = emitter;
  SmallVector<const Node *> clamps = getClamps(node);
  if (e.target.isGpu() || node->kind != Node::Load || node->mask ||
      clamps.size() != 1 ||
      e.countLanes(findLane(clamps[0], point)) < kFewestLanes)
    return {};
  const Node *clamp = clamps[0];
  int64_t count = clamp->exprs[0].getConstant().value_or(0);
  auto getAddress = [&](int64_t entry) {
    return resolve(node->exprs[0].substitute(clamp->variable,
                                             e.algebra.getConstant(entry)),
                   point, kAllLanes);
  };
  if (count < 2 || count > kMostEntries || e.findLane(getAddress(0)))
    return {};

  // Only the bounds of the table's own ranges say whether it exists.
  Conditions exists;
  for (IndexExpr range : node->ranges)
    if (node->exprs[0].dependsOn(range))
      exists.append(point.getBounds(range));
  if (e.findLane(exists))
    return {};
  Values entries;
  for (int64_t entry : llvm::seq(count))
    entries.push_back(
        e.read({getArgument(node->source), getAddress(entry), exists}));
  Value index = clampIndex(clamp, point, kAllLanes);
  Type type = getElementTypeOrSelf(index);
  for (int64_t bit = 1; entries.size() > 1; bit *= 2) {
    Value masked = e.apply<arith::AndIOp>(
        index, e.constant(e.builder.getIntegerAttr(type, bit)));
    Value isSet =
        e.create<arith::CmpIOp>(arith::CmpIPredicate::ne, masked,
                                e.zero(type, Emitter::getWidth(masked)));
    Values halved;
    for (size_t k = 0; k < entries.size(); k += 2)
      halved.push_back(select(
          e, isSet, entries[std::min(k + 1, entries.size() - 1)], entries[k]));
    entries = std::move(halved);
  }
  return e.selectWhere(point.getBounds(node->ranges), entries[0],
                       e.builder.getZeroAttr(node->type));
}

/// The operand that `node` takes, if it is a select whose mask is settled.
const Node *Evaluator::findChosen(const Node *node, const Point &point,
                                  int64_t lane) {
  if (!node->is<arith::SelectOp>() || node->operands[0]->kind != Node::Mask)
    return nullptr;
  Value holds = evaluate(node->operands[0], point, lane);
  return matchPattern(holds, m_One())    ? node->operands[1]
         : matchPattern(holds, m_Zero()) ? node->operands[2]
                                         : nullptr;
}

/// The expression that an `i64` made of indices and constants is, or null.
static IndexExpr findExpr(const Node *node, IndexAlgebra &algebra,
                          int depth = 3) {
  if (depth == 0 || !node->type.isInteger(64))
    return {};
  if (node->kind == Node::Index)
    return node->exprs[0];
  if (node->is<arith::ConstantOp>()) {
    int64_t value = node->attributes.getAs<IntegerAttr>("value").getInt();
    return llvm::isInt<32>(value) ? algebra.getConstant(value) : IndexExpr();
  }
  bool adds = node->is<arith::AddIOp>();
  if (!adds && !node->is<arith::SubIOp>())
    return {};
  IndexExpr a = findExpr(node->operands[0], algebra, depth - 1),
            b = findExpr(node->operands[1], algebra, depth - 1);
  return !a || !b ? IndexExpr() : adds ? a + b : a - b;
}

/// Before AVX-512, a CPU converts only integers of 32 bits as vectors, and
/// compares those best. Null unless the node does either to indices that fit.
static Value computeOnWords(Emitter &e, const Node *node, const Point &point) {
  bool converts = node->is<arith::SIToFPOp>();
  if (e.target.isGpu() || !(converts || node->is<arith::CmpIOp>()))
    return {};
  SmallVector<IndexExpr, 2> exprs;
  for (const Node *operand : node->operands) {
    IndexExpr expr = findExpr(operand, e.algebra);
    if (!expr || !point.places(expr))
      return {};
    exprs.push_back(point.resolve(expr));
  }
  if (!e.findLane(exprs) || !llvm::all_of(exprs, fitsWord))
    return {};
  Values words =
      llvm::map_to_vector(exprs, [&](IndexExpr expr) { return e.word(expr); });
  e.broadcastTogether(words);
  return node->createOp(e.builder, words);
}

Value Evaluator::compute(const Node *node, const Point &point, int64_t lane) {
  assert(!node->isReduction() && node->kind != Node::State &&
         "the schedule defines these");
  if (node->kind == Node::Argument)
    return getArgument(node->source);
  if (node->kind == Node::Clamp)
    return computeClamp(node, point, lane);
  if (const Node *chosen = findChosen(node, point, lane))
    return lookUp(chosen, point, lane);
  if (node->kind == Node::Scalar) {
    if (lane == kAllLanes)
      if (Value result = computeOnWords(emitter, node, point))
        return result;
    Values operands = llvm::map_to_vector(node->operands, [&](auto *input) {
      return lookUp(input, point, lane);
    });
    emitter.broadcastTogether(operands);
    return node->createOp(emitter.builder, operands);
  }

  if (lane == kAllLanes)
    if (Value chosen = selectFromTable(node, point))
      return chosen;
  // Otherwise an index from data that differs between lanes is taken lane by
  // lane.
  if (lane == kAllLanes && llvm::any_of(getClamps(node), [&](auto *c) {
        return findLane(c, point);
      })) {
    Values each;
    for (int64_t k : llvm::seq(*getExtent(findLane(node, point)).getConstant()))
      each.push_back(compute(node, point, k));
    return emitter.pack(each);
  }
  if (node->kind == Node::Mask) {
    Value holds = emitter.test(resolveMask(node, point, lane));
    return holds ? holds : emitter.constant(emitter.builder.getBoolAttr(true));
  }
  IndexExpr expr = resolve(node->exprs[0], point, lane);
  if (node->kind == Node::Index)
    return emitter.index(expr, node->type);
  return emitter.read(
      {getArgument(node->source), expr, getConditions(node, point, lane)});
}

Value Evaluator::evaluate(const Node *root, const Point &point, int64_t lane) {
  // The flag says that the node's operands have been evaluated.
  SmallVector<std::pair<const Node *, bool>> stack = {{root, false}};
  while (!stack.empty()) {
    auto [node, ready] = stack.pop_back_val();
    if (ready) {
      Value value = compute(node, point, lane);
      known[getKey(node, point, lane)] = value;
    } else if (!lookUp(node, point, lane)) {
      stack.emplace_back(node, true);
      if (const Node *chosen = findChosen(node, point, lane))
        stack.emplace_back(chosen, false);
      else if (node->kind == Node::Scalar)
        for (const Node *operand : llvm::reverse(node->operands))
          stack.emplace_back(operand, false);
    }
  }
  return lookUp(root, point, lane);
}

Value Evaluator::evaluate(const Node *node, const Point &point) {
  return evaluate(node, point, kAllLanes);
}

void Evaluator::hoist(ArrayRef<const Node *> roots, ArrayRef<IndexExpr> ranges,
                      const Point &point) {
  llvm::SmallSetVector<const Node *, 16> found(roots.begin(), roots.end());
  for (size_t next = 0; next < found.size(); ++next) {
    const Node *node = found[next];
    if (!node->dependsOnAny(ranges))
      evaluate(node, point);
    else if (node->kind == Node::Scalar)
      found.insert_range(node->operands);
  }
}

void Evaluator::loadEarly(ArrayRef<const Node *> roots, ArrayRef<Point> points,
                          int64_t registers) {
  llvm::SmallSetVector<const Node *, 16> found(roots.begin(), roots.end());
  for (size_t next = 0; next < found.size(); ++next)
    if (found[next]->kind == Node::Scalar)
      found.insert_range(found[next]->operands);
  // A load whose address comes from data would have to wait for that.
  auto loads = llvm::filter_to_vector(found, [](const Node *node) {
    return node->kind == Node::Load && node->inputs.size() == !!node->mask;
  });
  // Those that vary most come from furthest, and so go first.
  llvm::sort(loads, [](const Node *a, const Node *b) {
    return std::pair(b->ranges.size(), a->id) <
           std::pair(a->ranges.size(), b->id);
  });
  for (const Node *load : loads) {
    for (const Point &point : points) {
      if (registers <= 0 || lookUp(load, point, kAllLanes))
        continue;
      Value value = evaluate(load, point);
      auto pieces = value.getDefiningOp()->getNumOperands();
      registers -=
          value.getDefiningOp<kernel::ReadOp>()
              ? llvm::divideCeilSigned(Emitter::getWidth(value) *
                                           kernel::getByteSize(load->type),
                                       4)
              : pieces;
    }
  }
}

void Evaluator::prefetchElement(Value buffer, IndexExpr address,
                                const Point &point) {
  emitter.create<kernel::PrefetchOp>(
      getArgument(buffer), emitter.indices.emit(point.resolve(address)));
}

/// What holds if each index from data in the address of `store` was in range.
Conditions Evaluator::requireInRange(const Store &store, const Point &point) {
  Emitter &e = emitter;
  Conditions conditions;
  SmallVector<const Node *, 2> inputs = formula.getInputs(store);
  for (const Node *clamp : llvm::drop_begin(inputs)) {
    Value inside = evaluate(clamp, point);
    Value given = e.convert(evaluate(clamp->operands[0], point),
                            getElementTypeOrSelf(inside));
    Value fits = e.create<arith::ExtUIOp>(
        e.builder.getI32Type(),
        e.create<arith::CmpIOp>(arith::CmpIPredicate::eq, given, inside));
    conditions.push_back(e.name(fits, e.algebra.getConstant(2)) - 1);
  }
  return conditions;
}

void Evaluator::store(ArrayRef<Store> stores, ArrayRef<Point> points,
                      const Conditions &conditions) {
  SmallVector<std::tuple<const Store *, Value, Access>> writes;
  for (const Point &point : points) {
    for (const Store &store : stores) {
      Access access = {getArgument(store.target),
                       resolve(store.address, point, kAllLanes), conditions};
      access.conditions.append(point.getBounds(formula.rows));
      access.conditions.append(point.getBounds(store.ranges));
      access.conditions.append(requireInRange(store, point));
      if (formula.time && !store.isFinal)
        access.conditions.append(point.getBounds(formula.time));
      writes.emplace_back(&store, evaluate(store.value, point),
                          std::move(access));
    }
  }
  for (auto &[store, value, access] : writes) {
    if (store->combiner)
      value = combine(emitter, *store->combiner, emitter.read(access), value);
    emitter.write(value, access);
  }
}

} // namespace frit
