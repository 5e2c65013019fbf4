// Turns indexing maps into views, and scalar bodies into maps.

#include "conversions/LinalgToFrit/Domain.h"

#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace frit::importer {

static constexpr int64_t kNoLoop = -1;

Sizes getSizes(Builder &b, Value tensor) {
  return tensor::getMixedSizes(b, b.getLoc(), tensor);
}

Value reshape(Builder &b, Value tensor, ArrayRef<OpFoldResult> sizes) {
  if (llvm::equal(sizes, getAsIndexOpFoldResult(b.getContext(),
                                                getStaticShape(tensor))))
    return tensor;
  return view::ReshapeOp::create(b, tensor, sizes);
}

Sizes getKeptSizes(tensor::ExtractSliceOp slice) {
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  Sizes kept;
  for (auto [axis, size] : llvm::enumerate(slice.getMixedSizes()))
    if (!dropped[axis])
      kept.push_back(size);
  return kept;
}

OpFoldResult evaluate(Builder &b, AffineExpr expr,
                      ArrayRef<OpFoldResult> operands, unsigned numDims) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return b.getIndexAttr(constant.getValue());
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return operands[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return operands[numDims + symbol.getPosition()];

  auto binary = cast<AffineBinaryOpExpr>(expr);
  auto get = [&](AffineExpr part) {
    return getValueOrCreateConstantIndexOp(
        b, b.getLoc(), evaluate(b, part, operands, numDims));
  };
  Value x = get(binary.getLHS()), y = get(binary.getRHS());
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return getAsOpFoldResult(b.createOrFold<arith::AddIOp>(x, y));
  case AffineExprKind::Mul:
    return getAsOpFoldResult(b.createOrFold<arith::MulIOp>(x, y));
  case AffineExprKind::CeilDiv:
    return getAsOpFoldResult(b.createOrFold<arith::CeilDivSIOp>(x, y));
  default:
    Value quotient = b.createOrFold<arith::FloorDivSIOp>(x, y);
    if (expr.getKind() == AffineExprKind::FloorDiv)
      return getAsOpFoldResult(quotient);
    return getAsOpFoldResult(b.createOrFold<arith::SubIOp>(
        x, b.createOrFold<arith::MulIOp>(quotient, y)));
  }
}

void dropFlags(Operation *op) {
  using arith::FastMathFlags;
  MLIRContext *context = op->getContext();
  if (auto fast = dyn_cast<arith::ArithFastMathInterface>(op))
    if (arith::FastMathFlagsAttr flags = fast.getFastMathFlagsAttr())
      op->setAttr(fast.getFastMathAttrName(),
                  arith::FastMathFlagsAttr::get(
                      context, flags.getValue() &
                                   (FastMathFlags::afn | FastMathFlags::arcp)));
  if (auto wraps = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op))
    op->setAttr(wraps.getIntegerOverflowAttrName(),
                arith::IntegerOverflowFlagsAttr::get(
                    context, arith::IntegerOverflowFlags::none));
}

//===----------------------------------------------------------------------===//
// Indexing maps
//===----------------------------------------------------------------------===//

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

Loops Domain::getLoops() const {
  return llvm::to_vector(llvm::seq<int64_t>(extents.size()));
}

Sizes Domain::getExtents(ArrayRef<int64_t> loops) const {
  return llvm::map_to_vector(loops, [&](int64_t i) { return extents[i]; });
}

std::optional<Factor> Domain::readByViews(Value x, AffineMap map) {
  Loops loops(map.getNumResults(), kNoLoop);
  AffineExpr n = b.getAffineDimExpr(0);
  for (auto [axis, expr] : llvm::enumerate(map.getResults())) {
    Linear linear;
    if (!linear.add(expr, 1) || linear.terms.size() > 2)
      return std::nullopt;
    OpFoldResult start = b.getIndexAttr(linear.constant);
    if (linear.terms.empty()) {
      if (linear.constant < 0)
        return std::nullopt;
      if (getStaticShape(x)[axis] != 1)
        x = view::NarrowOp::create(b, x, axis, start, b.getIndexAttr(1));
      continue;
    }

    // Of two loops, the later is the window's if its extent is a constant.
    llvm::sort(linear.terms);
    if (!isa<Attribute>(extents[linear.terms.back().first]))
      std::swap(linear.terms.front(), linear.terms.back());
    auto [loop, step] = linear.terms.front();
    loops[axis] = loop;
    if (isa<AffineDimExpr>(expr))
      continue;
    if (step < 0 && linear.terms.size() == 1) {
      start = evaluate(b, n - 1 - linear.constant, getSizes(b, x)[axis], 1);
      x = view::FlipOp::create(b, x.getType(), x, ArrayRef<int64_t>(axis));
      step = -step;
    }
    if (step <= 0 || linear.constant < 0 || isZeroInteger(extents[loop]))
      return std::nullopt;
    if (linear.terms.size() == 1) {
      x = view::NarrowOp::create(b, x, axis, start, extents[loop], step);
      continue;
    }

    auto [inner, dilation] = linear.terms.back();
    int64_t size = getConstantIntValue(extents[inner]).value_or(0);
    if (size <= 0 || dilation <= 0)
      return std::nullopt;
    AffineExpr reach = (n - 1) * step + (size - 1) * dilation + 1;
    x = b.createOrFold<view::NarrowOp>(x, axis, start,
                                       evaluate(b, reach, extents[loop], 1));
    x = view::WindowOp::create(b, x, axis, size, step, dilation);
    loops.push_back(inner);
  }

  if (llvm::is_contained(loops, kNoLoop)) {
    Sizes sizes;
    for (auto [loop, size] : llvm::zip_equal(loops, getSizes(b, x)))
      if (loop != kNoLoop)
        sizes.push_back(size);
    llvm::erase(loops, kNoLoop);
    x = reshape(b, x, sizes);
  }
  if (llvm::SmallDenseSet<int64_t>(loops.begin(), loops.end()).size() <
      loops.size())
    return std::nullopt;
  return Factor{x, loops};
}

Factor Domain::read(Value tensor, AffineMap map) {
  if (std::optional<Factor> factor = readByViews(tensor, map))
    return *factor;
  Loops loops = getLoops();
  auto iotas = llvm::map_to_vector(loops, [&](int64_t i) { return iota(i); });
  auto locate = [&](OpBuilder &builder, Location loc, ValueRange point) {
    Builder inner(loc, builder);
    Sizes at;
    for (Value i : point)
      at.push_back(inner.createOrFold<arith::IndexCastOp>(b.getIndexType(), i));
    return llvm::map_to_vector(map.getResults(), [&](AffineExpr expr) -> Value {
      return arith::IndexCastOp::create(
          inner, b.getI64Type(),
          getValueOrCreateConstantIndexOp(
              inner, loc, evaluate(inner, expr, at, at.size())));
    });
  };
  ArrayRef<int64_t> shape;
  if (!iotas.empty())
    shape = getStaticShape(iotas.front());
  return {gather({tensor, Loops(map.getNumResults(), kNoLoop)},
                 pw::MapOp::create(b, shape, iotas, locate).getResults()),
          loops};
}

Factor Domain::read(Value scalar) {
  auto [tensor, map] = elements.at(scalar);
  return read(tensor, map);
}

Value Domain::spread(const Factor &factor, ArrayRef<int64_t> loops) {
  Loops order;
  Sizes aligned;
  for (int64_t loop : loops) {
    const auto *found = llvm::find(factor.loops, loop);
    if (found != factor.loops.end()) {
      order.push_back(found - factor.loops.begin());
      aligned.push_back(extents[loop]);
    } else if (!aligned.empty()) {
      aligned.push_back(b.getIndexAttr(1));
    }
  }
  Value x = factor.tensor;
  if (!llvm::is_sorted(order))
    x = view::PermuteOp::create(b, x, order);
  if (aligned.size() > order.size())
    x = reshape(b, x, aligned);
  if (loops.size() > order.size())
    x = view::ExpandOp::create(b, x, getExtents(loops));
  return x;
}

Value Domain::iota(int64_t loop) {
  return pw::IotaOp::create(b, extents, loop, b.getI64Type());
}

/// A gather keeps its source's rank. So each axis that is picked from gets a
/// loop of its own, after those of the domain, and is then narrowed to one
/// position.
Value Domain::gather(Factor source, ValueRange positions) {
  Sizes whole = extents, picked = extents;
  for (auto [loop, size] :
       llvm::zip_equal(source.loops, getSizes(b, source.tensor))) {
    if (loop == kNoLoop) {
      loop = std::ssize(whole);
      whole.push_back(size);
    }
  }
  Domain wider(b, whole);
  Value repeated = wider.spread(source, wider.getLoops());
  if (positions.empty())
    return repeated;
  picked.resize(whole.size(), b.getIndexAttr(1));
  auto indices = llvm::map_to_vector(
      positions, [&](Value each) { return reshape(b, each, picked); });
  auto axes = llvm::to_vector(llvm::seq<int64_t>(extents.size(), whole.size()));
  return reshape(b, view::GatherOp::create(b, repeated, indices, axes),
                 extents);
}

static bool exceeds(OpFoldResult size, int64_t extent) {
  return ShapedType::isStatic(extent) &&
         getConstantIntValue(size).value_or(0) > extent;
}

/// An axis whose position is a loop's index needs no gather.
Value Domain::extract(Value tensor, ValueRange at) {
  Factor source{tensor, {}};
  SmallVector<Value> computed;
  for (auto [axis, position] : llvm::enumerate(at)) {
    int64_t loop = indices.lookup_or(position, kNoLoop);
    if (loop == kNoLoop || llvm::is_contained(source.loops, loop) ||
        exceeds(extents[loop], getStaticShape(tensor)[axis])) {
      computed.push_back(position);
      loop = kNoLoop;
    } else if (getSizes(b, tensor)[axis] != extents[loop]) {
      source.tensor = view::NarrowOp::create(b, source.tensor, axis,
                                             b.getIndexAttr(0), extents[loop]);
    }
    source.loops.push_back(loop);
  }
  Results positions = compute(computed);
  return succeeded(positions) ? gather(source, *positions) : Value();
}

//===----------------------------------------------------------------------===//
// Bodies
//===----------------------------------------------------------------------===//

static bool isScalarOp(Operation *op) {
  auto isScalar = [](Type type) {
    return type.isIndex() || isElementType(type);
  };
  return isa_and_present<arith::ArithDialect, math::MathDialect>(
             op->getDialect()) &&
         llvm::all_of(op->getOperandTypes(), isScalar) &&
         llvm::all_of(op->getResultTypes(), isScalar);
}

bool Domain::isData(Value scalar) {
  Operation *op = scalar.getDefiningOp();
  if (!op || !isScalarOp(op))
    return isa_and_present<tensor::ExtractOp>(op);
  if (auto known = data.find(scalar); known != data.end())
    return known->second;
  bool found = llvm::any_of(op->getOperands(),
                            [&](Value operand) { return isData(operand); });
  return data[scalar] = found;
}

LogicalResult Domain::collect(Value scalar, Slice &slice) {
  Operation *op = scalar.getDefiningOp();
  if (slice.leaves.contains(scalar) || slice.ops.contains(op))
    return success();
  if (scalar.getParentBlock() != body && !indices.contains(scalar) &&
      !isData(scalar))
    return success(scalar.getType().isIndex() ||
                   isElementType(scalar.getType()));

  Value tensor;
  if (isElement(scalar)) {
    tensor = spread(read(scalar), getLoops());
  } else if (indices.contains(scalar)) {
    tensor = iota(indices.at(scalar));
  } else if (auto load = dyn_cast_if_present<tensor::ExtractOp>(op)) {
    Value source = load.getTensor();
    if (source.getParentBlock() == body || !isElementType(scalar.getType()) ||
        getTensorType(source).getEncoding())
      return failure();
    tensor = extract(source, load.getIndices());
    if (!tensor)
      return failure();
  } else if (op) {
    if (!isScalarOp(op) || llvm::any_of(op->getOperands(), [&](Value operand) {
          return failed(collect(operand, slice));
        }))
      return failure();
    slice.ops.insert(op);
    return success();
  }
  slice.leaves[scalar] = tensor;
  return success();
}

FailureOr<Slice> Domain::slice(ValueRange scalars) {
  Slice result;
  result.roots = scalars;
  for (Value scalar : scalars)
    if (failed(collect(scalar, result)))
      return failure();
  return result;
}

SmallVector<Value> Slice::emit(Builder b, ValueRange elements) const {
  IRMapping clones;
  for (auto [leaf, element] : llvm::zip_equal(leaves.keys(), elements))
    clones.map(leaf, leaf.getType().isIndex() ? arith::IndexCastOp::create(
                                                    b, leaf.getType(), element)
                                              : element);
  for (Operation *op : ops)
    dropFlags(b.clone(*op, clones));
  return llvm::map_to_vector(roots, [&](Value root) -> Value {
    Value value = clones.lookupOrDefault(root);
    return value.getType().isIndex()
               ? b.createOrFold<arith::IndexCastOp>(b.getI64Type(), value)
               : value;
  });
}

Results Domain::compute(ValueRange scalars) {
  FailureOr<Slice> found = slice(scalars);
  if (failed(found) || llvm::is_contained(found->leaves.values(), Value()))
    return failure();
  auto inputs = llvm::to_vector(found->leaves.values());
  if (scalars.empty() ||
      (found->ops.empty() && llvm::equal(found->leaves.keys(), scalars)))
    return inputs;

  auto emit = [&](OpBuilder &builder, Location loc, ValueRange elements) {
    return found->emit({loc, builder}, elements);
  };
  if (!inputs.empty())
    return SmallVector<Value>(pw::MapOp::create(b, inputs, emit).getResults());
  return llvm::map_to_vector(
      pw::MapOp::create(b, ArrayRef<int64_t>(), inputs, emit).getResults(),
      [&](Value point) { return spread({point, {}}, getLoops()); });
}

} // namespace frit::importer
