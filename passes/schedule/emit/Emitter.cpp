// The vocabulary in which schedules write a `kernel.entry`: control and values.

#include "passes/schedule/emit/Emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace frit {

Emitter::Emitter(kernel::EntryOp entry, IndexAlgebra &algebra,
                 const Target &target, bool assumeNarrow)
    : builder(OpBuilder::atBlockEnd(entry.getBody())), loc(entry.getLoc()),
      algebra(algebra), target(target),
      indices(builder, loc, target, assumeNarrow), entry(entry),
      hasFallback(assumeNarrow && target.int64) {}

//===----------------------------------------------------------------------===//
// The launch
//===----------------------------------------------------------------------===//

std::pair<IndexExpr, IndexExpr> Emitter::launch(IndexExpr count,
                                                int64_t threads) {
  host.blocks = count;
  entry.setThreads(threads);
  IndexExpr block = algebra.makeRange(count);
  IndexExpr thread = algebra.makeRange(algebra.getConstant(threads));
  if (block != 0)
    indices.bind(block, create<kernel::BlockIdOp>(builder.getI32Type()));
  if (thread != 0)
    indices.bind(thread, create<kernel::ThreadIdOp>(builder.getI32Type()));
  globalThread = block * threads + thread;
  return {block, thread};
}

std::pair<IndexExpr, IndexExpr> Emitter::getGlobalThread() {
  return {globalThread, host.blocks * int64_t(entry.getThreads())};
}

bool Emitter::canRequire(IndexExpr condition) const {
  return condition.isNonNegative() || (hasFallback && !condition.isNegative());
}

void Emitter::require(IndexExpr condition) {
  if (!condition.isNonNegative() &&
      !llvm::is_contained(host.required, condition))
    host.required.push_back(condition);
}

Value Emitter::addArgument(Type type) {
  (void)entry.insertArgument(entry.getNumArguments(), type, {}, loc);
  return entry.getArguments().back();
}

Value Emitter::addTensorMap(const TensorMap &map) {
  host.maps.push_back(map);
  return addArgument(builder.getType<kernel::TensorMapType>());
}

Value Emitter::addWorkspace(Type element, bool written) {
  Value buffer = addArgument(kernel::BufferType::get(element));
  unsigned last = entry.getNumArguments() - 1;
  entry.setArgAttr(last, kernel::kAlignAttr,
                   builder.getI64IntegerAttr(kernel::kWorkspaceAlignment));
  if (written)
    entry.setArgAttr(last, kernel::EntryOp::kWritten, builder.getUnitAttr());
  return buffer;
}

Value Emitter::addPartials(bool written) {
  return addWorkspace(builder.getF32Type(), written);
}

IndexExpr Emitter::addLaunchNumber(IndexExpr launches) {
  host.launches = launches;
  Value number = addArgument(builder.getIndexType());
  return name(create<arith::IndexCastOp>(builder.getI32Type(), number),
              launches);
}

Value Emitter::addKeptWords(IndexExpr words) {
  host.keptWords = words;
  return addWorkspace(builder.getI32Type(), /*written=*/true);
}

Value Emitter::addSecondLaunch(
    IndexExpr partials, std::function<void(Evaluator &, Value)> secondLaunch) {
  host.partials = partials;
  host.secondLaunch = std::move(secondLaunch);
  return addPartials(/*written=*/true);
}

bool Emitter::hasRoomForBuffer() {
  return llvm::count_if(entry.getArgumentTypes(),
                        llvm::IsaPred<kernel::BufferType>) < target.maxBuffers;
}

void Emitter::forEachTask(IndexExpr count, IndexExpr work,
                          function_ref<void(IndexExpr)> body) {
  constexpr int64_t kBlockWork = 1 << 15;
  IndexExpr each = min(kBlockWork / (work + 16) + 1, max(count, 1));
  IndexExpr first = launch(ceilDiv(count, each), 1).first * each;
  loop(min(each, count - first), [&](IndexExpr step) {
    auto inside = assume(count - 1 - (first + step));
    body(first + step);
  });
}

void Emitter::forEachTaskInParts(IndexExpr tasks, int64_t parts,
                                 PartsBody body) {
  IndexExpr block = launch(tasks * parts, 1).first;
  entry.setSpan(parts);
  IndexExpr count = name(create<kernel::BlockCountOp>(builder.getI32Type()),
                         algebra.getConstant(parts + 1));
  body(block / parts, block % parts, count);
}

IndexExpr Emitter::getLane(int64_t width) {
  IndexExpr &lane = lanes[width];
  return lane ? lane : lane = algebra.makeRange(algebra.getConstant(width));
}

IndexExpr Emitter::findLane(ArrayRef<IndexExpr> exprs) const {
  for (auto [width, lane] : lanes)
    for (IndexExpr expr : exprs)
      if (width > 1 && expr.dependsOn(lane))
        return lane;
  return {};
}

int64_t Emitter::countLanes(IndexExpr expr) const {
  IndexExpr lane = expr ? findLane(expr) : expr;
  return lane ? *getExtent(lane).getConstant() : 1;
}

std::optional<LanePattern> Emitter::findPattern(IndexExpr expr) const {
  IndexExpr lane = findLane(expr);
  if (!lane)
    return LanePattern{expr, {0}};
  auto pick = [&](int64_t k) {
    return expr.substitute(lane, algebra.getConstant(k));
  };
  std::optional<IndexExpr> stride = expr.getStride(lane);
  LanePattern pattern = {stride ? expr - *stride * lane : pick(0), {}};
  for (int64_t k : llvm::seq(countLanes(lane))) {
    std::optional<int64_t> offset =
        (stride ? *stride * k : pick(k) - pattern.first).getConstant();
    if (!offset)
      return std::nullopt;
    pattern.offsets.push_back(*offset);
  }
  return pattern;
}

IndexExpr Emitter::name(Value value, IndexExpr extent) {
  IndexExpr range = algebra.makeRange(extent);
  if (range != 0)
    indices.bind(range, value);
  return range;
}

IndexExpr Emitter::name(IndexExpr expr, IndexExpr extent) {
  return expr.getConstant() ? expr : name(indices.emit(expr), extent);
}

//===----------------------------------------------------------------------===//
// Control
//===----------------------------------------------------------------------===//

Values Emitter::loop(IndexExpr count, Values carried, LoopBody body) {
  if (count.getInterval().high <= 0)
    return carried;
  if (count == 1)
    return body(algebra.getConstant(0), std::move(carried));
  Type type = indices.getType(count);
  auto loop = create<scf::ForOp>(
      indices.emit(algebra.getConstant(0), type), indices.emit(count, type),
      indices.emit(algebra.getConstant(1), type), carried);
  OpBuilder::InsertionGuard guard(builder);
  loop.getBody()->clear();
  builder.setInsertionPointToEnd(loop.getBody());
  IndexExpr step = count.getInterval().high == 1 ? algebra.getConstant(0)
                                                 : algebra.makeRange(count);
  if (step != 0)
    indices.bind(step, loop.getInductionVar());
  create<scf::YieldOp>(body(step, Values(loop.getRegionIterArgs())));
  return loop.getResults();
}

void Emitter::loop(IndexExpr count, function_ref<void(IndexExpr)> body) {
  loop(count, {}, [&](IndexExpr step, const Values &) {
    body(step);
    return Values();
  });
}

void Emitter::forEachBit(Value word, function_ref<void(IndexExpr)> body) {
  IndexExpr count = algebra.makeRange(algebra.getConstant(33));
  indices.bind(count, create<math::CtPopOp>(word));
  loop(count, {word}, [&](IndexExpr, const Values &left) {
    IndexExpr bit = algebra.makeRange(algebra.getConstant(32));
    indices.bind(bit, create<math::CountTrailingZerosOp>(left[0]));
    body(bit);
    Value below =
        create<arith::SubIOp>(left[0], constant(builder.getI32IntegerAttr(1)));
    return Values{create<arith::AndIOp>(left[0], below)};
  });
}

Values Emitter::choose(const Conditions &conditions,
                       function_ref<Values()> then,
                       function_ref<Values()> otherwise) {
  if (llvm::any_of(conditions, std::mem_fn(&IndexExpr::isNegative)))
    return otherwise();
  Value holds = test(conditions);
  if (!holds)
    return then();
  // The results' types are known only once a branch is written.
  auto draft = create<scf::IfOp>(TypeRange(), holds);
  Values results;
  auto write = [&](Region &region, function_ref<Values()> body) {
    OpBuilder::InsertionGuard guard(builder);
    builder.createBlock(&region);
    create<scf::YieldOp>(results = body());
  };
  write(draft.getElseRegion(), otherwise);
  assumptions.append(conditions);
  write(draft.getThenRegion(), then);
  assumptions.pop_back_n(conditions.size());
  auto op = create<scf::IfOp>(ValueRange(results).getTypes(), holds);
  op.getThenRegion().takeBody(draft.getThenRegion());
  op.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  return op.getResults();
}

static auto givingNothing(function_ref<void()> body) {
  return [body] {
    body();
    return Values();
  };
}

void Emitter::branch(IndexExpr condition, function_ref<void()> then,
                     function_ref<void()> otherwise) {
  choose({condition}, givingNothing(then), givingNothing(otherwise));
}

void Emitter::when(const Conditions &conditions, function_ref<void()> then) {
  choose(conditions, givingNothing(then), [] { return Values(); });
}

//===----------------------------------------------------------------------===//
// Conditions
//===----------------------------------------------------------------------===//

/// n − x / d ≥ 0 just where n·d + d − 1 − x ≥ 0. In that form the bound of a
/// range that has been taken apart needs no division in each lane.
static IndexExpr clearQuotient(IndexExpr condition, IndexExpr lane) {
  for (const Term &term : condition.getTerms()) {
    if (term.coefficient != -1 || term.factors.size() != 1)
      continue;
    const Atom *atom = term.factors.front();
    IndexExpr rest = condition + atom->expr;
    if (atom->kind == Atom::Quotient && atom->rhs.getConstant() &&
        !rest.dependsOn(lane))
      return (rest + 1) * atom->rhs - 1 - atom->lhs;
  }
  return condition;
}

/// Drops the conditions that hold, and the lane from those that are the same in
/// all lanes. Returns false if one of them never holds.
bool Emitter::simplify(Conditions &conditions) {
  Conditions kept;
  for (IndexExpr condition : conditions) {
    if (condition.isNegative())
      return false;
    if (IndexExpr lane = findLane(condition);
        lane && !target.isGpu() && !condition.isNonNegative())
      condition = clearQuotient(condition, lane);
    // c >= 0 just where c / n >= 0.
    if (IndexExpr lane = findLane(condition);
        lane && !(condition / getExtent(lane)).dependsOn(lane))
      condition = condition.substitute(lane, algebra.getConstant(0));
    auto implies = [&](IndexExpr known) {
      return (condition - known).isNonNegative();
    };
    if (!condition.isNonNegative() && llvm::none_of(assumptions, implies) &&
        llvm::none_of(kept, implies))
      kept.push_back(condition);
  }
  conditions = std::move(kept);
  return true;
}

Value Emitter::test(Conditions conditions) {
  if (!simplify(conditions))
    return constant(builder.getBoolAttr(false));
  Value all;
  for (IndexExpr condition : conditions) {
    Type type = indices.getType(condition);
    Values sides;
    std::optional<LanePattern> pattern = findPattern(condition);
    int64_t reach = 0;
    if (pattern)
      for (int64_t &offset : pattern->offsets)
        reach = std::max(reach, std::abs(offset = -offset));
    if (reach > 0 && llvm::isInt<31>(reach)) {
      // Only a base close to zero tells lanes apart, so 32 bits are enough.
      IndexExpr base = pattern->first;
      Interval values = base.getInterval();
      if (type.isInteger(64) &&
          !(llvm::isInt<31>(values.low) && llvm::isInt<31>(values.high)))
        base = min(max(base, -reach - 1), reach + 1);
      type = builder.getI32Type();
      sides = {index(base, type), constants(pattern->offsets, type)};
    } else {
      sides = {index(condition, type), zero(type)};
    }
    broadcastTogether(sides);
    Value holds =
        create<arith::CmpIOp>(arith::CmpIPredicate::sge, sides[0], sides[1]);
    if (all) {
      sides = {all, holds};
      broadcastTogether(sides);
      holds = create<arith::AndIOp>(sides[0], sides[1]);
    }
    all = holds;
  }
  return all;
}

Value Emitter::selectWhere(const Conditions &conditions, Value value,
                           TypedAttr fill) {
  Value holds = test(conditions);
  if (!holds)
    return value;
  Values operands = {holds, value, constant(fill)};
  broadcastTogether(operands);
  return create<arith::SelectOp>(operands[0], operands[1], operands[2]);
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

Value Emitter::constant(TypedAttr value, int64_t width) {
  if (width > 1)
    value = DenseElementsAttr::get(VectorType::get(width, value.getType()),
                                   Attribute(value));
  return create<arith::ConstantOp>(value);
}

Value Emitter::zero(Type element, int64_t width) {
  return constant(builder.getZeroAttr(element), width);
}

Value Emitter::constants(ArrayRef<int64_t> numbers, Type element) {
  auto values = llvm::map_to_vector(numbers, [&](int64_t number) {
    return APInt(64, number).trunc(element.getIntOrFloatBitWidth());
  });
  return constant(DenseElementsAttr::get(
      VectorType::get(std::ssize(numbers), element), values));
}

Value Emitter::index(IndexExpr expr, Type element) {
  IndexExpr lane = findLane(expr);
  if (!lane)
    return indices.emit(expr, element);
  std::optional<LanePattern> pattern = findPattern(expr);
  if (!pattern) {
    Values each;
    for (int64_t k : llvm::seq(countLanes(lane)))
      each.push_back(
          indices.emit(expr.substitute(lane, algebra.getConstant(k)), element));
    return pack(each);
  }
  Value offsets = constants(pattern->offsets, element);
  return pattern->first == 0
             ? offsets
             : apply<arith::AddIOp>(indices.emit(pattern->first, element),
                                    offsets);
}

int64_t Emitter::getWidth(Value value) {
  auto vector = dyn_cast<VectorType>(value.getType());
  return vector ? vector.getNumElements() : 1;
}

Value Emitter::broadcast(Value value, int64_t width) {
  if (getWidth(value) == width)
    return value;
  if (auto scalar = value.getDefiningOp<arith::ConstantOp>())
    return constant(scalar.getValue(), width);
  return create<vector::BroadcastOp>(VectorType::get(width, value.getType()),
                                     value);
}

void Emitter::broadcastTogether(MutableArrayRef<Value> values) {
  int64_t width = 1;
  for (Value value : values)
    width = std::max(width, getWidth(value));
  for (Value &value : values)
    value = broadcast(value, width);
}

Value Emitter::extract(Value value, int64_t lane) {
  if (getWidth(value) == 1)
    return value;
  if (auto packed = value.getDefiningOp<vector::FromElementsOp>())
    return packed.getElements()[lane];
  return create<vector::ExtractOp>(value, lane);
}

Value Emitter::pack(ArrayRef<Value> each) {
  if (each.size() == 1)
    return each.front();
  return create<vector::FromElementsOp>(
      VectorType::get(std::ssize(each), each.front().getType()), each);
}

Values Emitter::unpack(ArrayRef<Value> vectors) {
  Values each;
  for (Value vector : vectors)
    for (int64_t lane : llvm::seq(getWidth(vector)))
      each.push_back(extract(vector, lane));
  return each;
}

Value Emitter::slice(Value value, int64_t first, int64_t count) {
  if (count == getWidth(value))
    return value;
  if (count == 1)
    return extract(value, first);
  return create<vector::ShuffleOp>(
      value, value, llvm::to_vector(llvm::seq(first, first + count)));
}

Value Emitter::convert(Value value, Type element) {
  Type from = getElementTypeOrSelf(value);
  if (from == element)
    return value;
  auto lanesOf = dyn_cast<VectorType>(value.getType());
  Type type = lanesOf ? Type(lanesOf.clone(element)) : element;
  bool widens = from.getIntOrFloatBitWidth() < element.getIntOrFloatBitWidth();
  if (from.isInteger())
    return widens ? Value(create<arith::ExtSIOp>(type, value))
                  : create<arith::TruncIOp>(type, value);
  return widens ? Value(create<arith::ExtFOp>(type, value))
                : create<arith::TruncFOp>(type, value);
}

Value Emitter::multiplyAdd(Value a, Value b, Value sum) {
  Values operands = {a, b, sum};
  broadcastTogether(operands);
  if (getElementTypeOrSelf(sum).isInteger())
    return create<arith::AddIOp>(
        create<arith::MulIOp>(operands[0], operands[1]), operands[2]);
  return create<math::FmaOp>(operands[0], operands[1], operands[2],
                             arith::FastMathFlags::reassoc);
}

} // namespace frit
