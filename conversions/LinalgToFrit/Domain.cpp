// Turns the reads of a structured op, by indexing maps and by `tensor.extract`,
// into views.

#include "conversions/LinalgToFrit/Domain.h"

#include "conversions/LinalgToFrit/Sizes.h"
#include "dialects/pw/PwOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace frit::importer {

static constexpr int64_t kNoLoop = -1;

Sizes getKeptSizes(Expansion &e, tensor::ExtractSliceOp slice) {
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  Sizes kept;
  for (auto [axis, size] : llvm::enumerate(slice.getMixedSizes()))
    if (!dropped[axis])
      kept.emplace_back(e, size);
  return kept;
}

namespace {
/// A constant plus multiples of loops.
struct Linear {
  int64_t constant = 0;
  SmallVector<std::pair<int64_t, int64_t>, 2> terms; // Loop and coefficient.

  bool add(AffineExpr expr, int64_t factor) {
    if (auto number = dyn_cast<AffineConstantExpr>(expr)) {
      constant += factor * number.getValue();
      return true;
    }
    if (auto dim = dyn_cast<AffineDimExpr>(expr)) {
      terms.emplace_back(dim.getPosition(), factor);
      return true;
    }
    auto binary = cast<AffineBinaryOpExpr>(expr);
    if (expr.getKind() == AffineExprKind::Add)
      return add(binary.getLHS(), factor) && add(binary.getRHS(), factor);
    auto number = dyn_cast<AffineConstantExpr>(binary.getRHS());
    return expr.getKind() == AffineExprKind::Mul && number &&
           add(binary.getLHS(), factor * number.getValue());
  }
};
} // namespace

/// The value of a size that is a constant, and else 0.
static int64_t getKnown(Size size) {
  return size.isStatic() ? size.getStatic() : 0;
}

Loops Domain::getLoops() const {
  return llvm::to_vector(llvm::seq<int64_t>(extents.size()));
}

Sizes Domain::getExtents(ArrayRef<int64_t> loops) const {
  return llvm::map_to_vector(loops, [&](int64_t i) { return extents[i]; });
}

std::optional<Factor> Domain::readByViews(Tensor x, AffineMap map) {
  Loops loops(map.getNumResults(), kNoLoop);
  for (auto [axis, expr] : llvm::enumerate(map.getResults())) {
    Linear linear;
    if (!linear.add(expr, 1) || linear.terms.size() > 2)
      return std::nullopt;
    Size start = linear.constant;
    if (linear.terms.empty()) {
      if (linear.constant < 0)
        return std::nullopt;
      if (x.size(axis) != 1)
        x = x.narrow(axis, start, 1);
      continue;
    }

    // Of two loops, the later is the window's if its extent is a constant.
    llvm::sort(linear.terms);
    if (!extents[linear.terms.back().first].isStatic())
      std::swap(linear.terms.front(), linear.terms.back());
    auto [loop, step] = linear.terms.front();
    loops[axis] = loop;
    if (isa<AffineDimExpr>(expr))
      continue;
    if (step < 0 && linear.terms.size() == 1) {
      start = x.size(axis) + (-1 - linear.constant);
      x = x.flip(axis);
      step = -step;
    }
    if (step <= 0 || linear.constant < 0 || extents[loop] == 0)
      return std::nullopt;
    if (linear.terms.size() == 1) {
      x = x.narrow(axis, start, extents[loop], step);
      continue;
    }

    auto [inner, dilation] = linear.terms.back();
    int64_t size = getKnown(extents[inner]);
    if (size <= 0 || dilation <= 0)
      return std::nullopt;
    Size reach = extents[loop] * step + ((size - 1) * dilation + 1 - step);
    x = x.narrow(axis, start, reach).window(axis, size, step, dilation);
    loops.push_back(inner);
  }

  if (llvm::is_contained(loops, kNoLoop)) {
    Sizes sizes;
    for (auto [loop, size] : llvm::zip_equal(loops, x.getShape()))
      if (loop != kNoLoop)
        sizes.push_back(size);
    llvm::erase(loops, kNoLoop);
    x = x.reshape(sizes);
  }
  if (llvm::SmallDenseSet<int64_t>(loops.begin(), loops.end()).size() <
      loops.size())
    return std::nullopt;
  return Factor{x, loops};
}

Factor Domain::read(Value tensor, AffineMap map) {
  if (std::optional<Factor> factor = readByViews(e(tensor), map))
    return *factor;
  Loops loops = getLoops();
  auto iotas =
      llvm::map_to_vector(loops, [&](int64_t i) { return iota(i).get(); });
  auto locate = [&](OpBuilder &, Location, ValueRange point) {
    Sizes at;
    for (Value i : point)
      at.emplace_back(e, Value(Scalar(e, i).to({e.getIndexType()})));
    return llvm::map_to_vector(map.getResults(), [&](AffineExpr expr) -> Value {
      return Scalar(e, evaluate(e, expr, at, at.size()).getValue(e))
          .to(e.getI64Type());
    });
  };
  auto positions = pw::MapOp::create(e, getStaticSizes(extents), iotas, locate);
  return {gather({e(tensor), Loops(map.getNumResults(), kNoLoop)},
                 positions.getResults()),
          loops};
}

Factor Domain::read(Value scalar) {
  auto [tensor, map] = elements.at(scalar);
  return read(tensor, map);
}

Tensor Domain::spread(const Factor &factor, ArrayRef<int64_t> loops) {
  return factor.spread(loops, getExtents(loops));
}

Tensor Domain::iota(int64_t loop) {
  return builder::iota(e, extents, loop, e.getI64Type());
}

/// A gather keeps its source's rank. So each axis that is picked from gets a
/// loop of its own, after those of the domain, and is then narrowed to one
/// position.
Tensor Domain::gather(Factor source, ValueRange positions) {
  Sizes whole = extents, picked = extents;
  for (auto [loop, size] :
       llvm::zip_equal(source.labels, source.tensor.getShape())) {
    if (loop == kNoLoop) {
      loop = std::ssize(whole);
      whole.push_back(size);
    }
  }
  Domain wider(e, whole);
  Tensor repeated = wider.spread(source, wider.getLoops());
  if (positions.empty())
    return repeated;
  picked.resize(whole.size(), 1);
  auto indices = llvm::map_to_vector(
      positions, [&](Value each) { return e(each).reshape(picked).get(); });
  auto axes = llvm::to_vector(llvm::seq<int64_t>(extents.size(), whole.size()));
  return repeated.gather(axes, indices).reshape(extents);
}

/// Matches `n == 1 ? 0 : i`, with which a frontend lets the run-time extent `n`
/// broadcast. Gives the loop of `i`, and `n`.
std::optional<std::pair<int64_t, Size>> Domain::matchBroadcast(Value position) {
  auto choice = position.getDefiningOp<arith::SelectOp>();
  if (!choice || !isZeroInteger(choice.getTrueValue()) ||
      !indices.contains(choice.getFalseValue()))
    return std::nullopt;
  auto test = choice.getCondition().getDefiningOp<arith::CmpIOp>();
  if (!test || test.getPredicate() != arith::CmpIPredicate::eq ||
      !isOneInteger(test.getRhs()))
    return std::nullopt;
  Value extent = test.getLhs();
  if (!extent.getType().isIndex() || extent.getParentBlock() == body ||
      !SizeWriter().isSize(extent))
    return std::nullopt;
  return {{indices.at(choice.getFalseValue()), Size(e, extent)}};
}

/// Gives `axis`, whose extent `own` may be 1, the extent `wanted`. Where the
/// two are proved equal, these views cancel.
static Tensor broadcastAtRunTime(const Tensor &x, int64_t axis, Size own,
                                 Size wanted) {
  Tensor once = x.narrow(axis, 0, min(own, wanted));
  Size copies = max(wanted - own + 1, 1);
  return once.unsqueeze(axis)
      .expand(withAxis(once.getShape(), axis, copies))
      .reshape(withExtent(x.getShape(), axis, wanted));
}

/// Whether a select may discard `scalar`, or what is computed from it.
static bool mayBeDiscarded(Value scalar) {
  SetVector<Value> reached;
  reached.insert(scalar);
  for (size_t next = 0; next < reached.size(); ++next) {
    for (OpOperand &use : reached[next].getUses()) {
      Operation *user = use.getOwner();
      if ((isa<arith::SelectOp>(user) && use.getOperandNumber() > 0) ||
          (isa<tensor::YieldOp>(user) &&
           isa<tensor::PadOp>(user->getParentOp())))
        return true;
      reached.insert_range(user->getResults());
    }
  }
  return false;
}

/// A gather needs an element to read, even if all its reads are discarded. So
/// an empty axis gets one, at a position that is then put out of range.
static void allowEmptyAxes(Factor &source, MutableArrayRef<Value> positions) {
  Tensor &x = source.tensor;
  Expansion &e = x.getExpansion();
  Value *position = positions.begin();
  for (auto [axis, loop] : llvm::enumerate(source.labels)) {
    if (loop != kNoLoop)
      continue;
    if (Size own = x.size(axis); getKnown(own) == 0) {
      Size missing = max(1 - own, 0);
      x = x.pad(axis, 0, missing);
      Tensor isEmpty = equal(missing.toScalar(e, e.getI64Type()), 1);
      *position = select(isEmpty, -1, e(*position));
    }
    ++position;
  }
}

/// An axis whose position is a loop's index needs no gather, unless the loop
/// may run past its end.
Tensor Domain::extract(tensor::ExtractOp load) {
  Factor source{e(load.getTensor()), {}};
  auto fits = [&](Size extent, Size own) {
    return extent.isStatic() && own.isStatic()
               ? extent.getStatic() <= own.getStatic()
               : !mayBeDiscarded(load);
  };
  SmallVector<Value> computed;
  for (auto [axis, position] : llvm::enumerate(load.getIndices())) {
    Tensor &x = source.tensor;
    int64_t loop = indices.lookup_or(position, kNoLoop);
    auto broadcast = matchBroadcast(position);
    if (broadcast && !source.has(broadcast->first) && !mayBeDiscarded(load)) {
      loop = broadcast->first;
      x = broadcastAtRunTime(x, axis, broadcast->second, extents[loop]);
    } else if (loop != kNoLoop && !source.has(loop) &&
               fits(extents[loop], x.size(axis))) {
      x = x.narrow(axis, 0, extents[loop]);
    } else {
      computed.push_back(position);
      loop = kNoLoop;
    }
    source.labels.push_back(loop);
  }
  Results positions = computeUnchecked(computed);
  if (failed(positions))
    return {};
  if (mayBeDiscarded(load))
    allowEmptyAxes(source, *positions);
  return gather(source, *positions);
}

} // namespace frit::importer
