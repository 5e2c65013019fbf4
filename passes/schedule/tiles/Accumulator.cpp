// The running result of a reduction, and how partial ones are combined.

#include "passes/schedule/tiles/Accumulator.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

Accumulator::Accumulator(Evaluator &evaluator, const Node *reduction)
    : evaluator(evaluator), e(evaluator.emitter), reduction(reduction) {
  if (!yieldsPosition(reduction->combiner)) {
    identity = {getIdentity(reduction->combiner, reduction->type)};
    return;
  }
  IndexExpr flat = e.algebra.flatten(reduction->exprs);
  Type type = flat.getInterval().high < std::numeric_limits<int32_t>::max()
                  ? e.builder.getI32Type()
                  : e.indices.getType(flat + 2);
  position = evaluator.formula.add(
      {.kind = Node::Index, .type = type, .exprs = {flat}});
  // No element has the last position, so any wins a tie with the identity.
  identity = {getIdentity(reduction->combiner, reduction->operands[0]->type),
              getIdentity(Combiner::Min, type)};
}

bool Accumulator::rounds() const {
  return reduction->combiner == Combiner::Sum &&
         isa<FloatType>(reduction->type);
}

Values Accumulator::start(int64_t width) {
  return llvm::map_to_vector(
      identity, [&](TypedAttr value) { return e.constant(value, width); });
}

Values Accumulator::read(const Point &point, int64_t width) {
  Conditions inside = point.getBounds(reduction->exprs);
  SmallVector<const Node *, 2> nodes = reduction->operands;
  if (position)
    nodes.push_back(position);
  Values element;
  for (auto [k, node] : llvm::enumerate(nodes)) {
    TypedAttr fill = identity[position ? k : 0];
    Value value = e.convert(evaluator.evaluate(node, point), fill.getType());
    element.push_back(e.broadcast(e.selectWhere(inside, value, fill), width));
  }
  return element;
}

Values Accumulator::add(ArrayRef<Value> state, const Point &point) {
  Values element = read(point, Emitter::getWidth(state[0]));
  if (reduction->kind == Node::Contract)
    return {e.multiplyAdd(element[0], element[1], state[0])};
  return merge(state, element);
}

/// Whether an argmax prefers `a`: a NaN first, then the extreme, then the
/// earlier.
Value Accumulator::isBetter(ArrayRef<Value> a, ArrayRef<Value> b) {
  using F = arith::CmpFPredicate;
  using I = arith::CmpIPredicate;
  Combiner combiner = getValueCombiner(reduction->combiner);
  Value x = a[0], y = b[0];
  Value beats, ties;
  if (getElementTypeOrSelf(x).isInteger()) {
    I order = combiner == Combiner::Max    ? I::sgt
              : combiner == Combiner::Min  ? I::slt
              : combiner == Combiner::UMax ? I::ugt
                                           : I::ult;
    beats = e.create<arith::CmpIOp>(order, x, y);
    ties = e.create<arith::CmpIOp>(I::eq, x, y);
  } else {
    beats = e.create<arith::AndIOp>(
        e.create<arith::CmpFOp>(combiner == Combiner::Max ? F::UGT : F::ULT, x,
                                y),
        e.create<arith::CmpFOp>(F::ORD, y, y));
    ties = e.create<arith::OrIOp>(e.create<arith::CmpFOp>(F::OEQ, x, y),
                                  e.create<arith::CmpFOp>(F::UNO, x, x));
  }
  Value earlier = e.create<arith::CmpIOp>(I::slt, a[1], b[1]);
  return e.create<arith::OrIOp>(beats, e.create<arith::AndIOp>(ties, earlier));
}

Values Accumulator::merge(ArrayRef<Value> a, ArrayRef<Value> b) {
  if (position) {
    Value first = isBetter(a, b);
    return {e.create<arith::SelectOp>(first, a[0], b[0]),
            e.create<arith::SelectOp>(first, a[1], b[1])};
  }
  Value result = combine(e.builder, e.loc, reduction->combiner, a[0], b[0]);
  // Which of two zeros is the extreme is left open.
  Operation *op = result.getDefiningOp();
  if (auto maximum = dyn_cast<arith::MaximumFOp>(op))
    maximum.setFastmath(arith::FastMathFlags::nsz);
  if (auto minimum = dyn_cast<arith::MinimumFOp>(op))
    minimum.setFastmath(arith::FastMathFlags::nsz);
  return {result};
}

Values Accumulator::mergeLanes(Values state) {
  for (int64_t half = Emitter::getWidth(state[0]) / 2; half > 0; half /= 2) {
    Values low, high;
    for (Value value : state) {
      low.push_back(e.slice(value, 0, half));
      high.push_back(e.slice(value, half, half));
    }
    state = merge(low, high);
  }
  return state;
}

Value Accumulator::finish(ArrayRef<Value> state) {
  if (!position)
    return state[0];
  int64_t width = Emitter::getWidth(state[1]);
  Value none = e.create<arith::CmpIOp>(arith::CmpIPredicate::eq, state[1],
                                       e.constant(identity[1], width));
  return e.convert(
      e.create<arith::SelectOp>(none, e.zero(position->type, width), state[1]),
      reduction->type);
}

//===----------------------------------------------------------------------===//
// ThreadMerger
//===----------------------------------------------------------------------===//

Value ThreadMerger::shuffle(Value value, int64_t bits) {
  Type type = getElementTypeOrSelf(value);
  Values each;
  for (int64_t lane : llvm::seq(Emitter::getWidth(value))) {
    Value own = e.convert(e.extract(value, lane), widenToWord(type));
    each.push_back(
        e.convert(e.create<kernel::ShuffleOp>(own.getType(), own, bits), type));
  }
  return e.pack(each);
}

/// The `value` of each of `count` threads, `stride` apart, among which is this.
Values ThreadMerger::exchange(Value value, int64_t stride, int64_t count) {
  Type type = getElementTypeOrSelf(value), held = widenToWord(type);
  int64_t width = Emitter::getWidth(value);
  int64_t batch = std::clamp<int64_t>(
      e.target.scratchBytes / (threads * kBytesOfAllTypes) - 1, 1, width);
  IndexExpr first = thread - thread / stride % count * stride;

  SmallVector<Values> lanes(count);
  for (int64_t start = 0; start < width; start += batch) {
    int64_t size = std::min(batch, width - start);
    Value &buffer = buffers[held];
    // The last use may have been this one, in the previous step of a loop.
    if (buffer ||
        !isa<kernel::EntryOp>(e.builder.getInsertionBlock()->getParentOp()))
      e.barrier();
    if (!buffer)
      buffer = e.allocate(held, threads * batch);
    for (int64_t k : llvm::seq(size))
      e.write(e.convert(e.extract(value, start + k), held),
              {buffer, k * threads + thread});
    e.barrier();
    for (int64_t other : llvm::seq(count))
      for (int64_t k : llvm::seq(size))
        lanes[other].push_back(e.convert(
            e.read({buffer, k * threads + first + other * stride}), type));
  }
  return llvm::map_to_vector(lanes,
                             [&](const Values &each) { return e.pack(each); });
}

void ThreadMerger::joinCluster(IndexExpr own, int64_t count) {
  rank = own;
  e.setCluster(blocks = count);
  // No block's shared memory may be written before that block has started.
  e.create<kernel::BarrierOp>(/*warp=*/false, /*cluster=*/true);
}

/// The `value` of each block, whose threads all have the same.
Values ThreadMerger::exchangeInCluster(Value value) {
  Type held = widenToWord(value.getType());
  Value buffer = e.allocate(held, blocks);
  e.when({blocks - 1 - thread}, [&] {
    e.create<kernel::ClusterWriteOp>(e.convert(value, held), buffer,
                                     e.word(rank), e.word(thread));
  });
  e.create<kernel::BarrierOp>(/*warp=*/false, /*cluster=*/true);
  return llvm::map_to_vector(llvm::seq(blocks), [&](int64_t other) {
    return e.convert(e.read({buffer, e.algebra.getConstant(other)}),
                     value.getType());
  });
}

Values ThreadMerger::merge(Accumulator &accumulator, Values state,
                           int64_t stride, int64_t count) {
  int64_t end = stride * count / blocks;
  for (; stride < std::min(end, e.target.subgroupSize); stride *= 2)
    state =
        accumulator.merge(state, llvm::map_to_vector(state, [&](Value value) {
                            return shuffle(value, stride);
                          }));
  auto mergeAll = [&](int64_t radix, function_ref<Values(Value)> gather) {
    SmallVector<Values> states(radix);
    for (Value value : state)
      for (auto [other, part] : llvm::zip_equal(states, gather(value)))
        other.push_back(part);
    for (int64_t half = radix / 2; half > 0; half /= 2)
      for (int64_t k : llvm::seq(half))
        states[k] = accumulator.merge(states[k], states[k + half]);
    state = states.front();
  };
  constexpr int64_t kRadix = 16;
  while (stride < end) {
    int64_t radix = std::min(end / stride, kRadix);
    mergeAll(radix, [&](Value own) { return exchange(own, stride, radix); });
    stride *= radix;
  }
  if (blocks > 1)
    mergeAll(blocks, [&](Value own) { return exchangeInCluster(own); });
  return state;
}

} // namespace frit
