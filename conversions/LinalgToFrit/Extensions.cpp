// Imports the scatter and the scan of `tm_tensor` and `iree_linalg_ext`, and
// checks what all their ops share.

#include "conversions/LinalgToFrit/Extensions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit::importer {

ExtensionOp::ExtensionOp(Expansion &e, Operation *op)
    : e(e), op(op), attributes(op->getRawDictionaryAttrs()) {
  if (auto own =
          dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute()))
    attributes.append(own);
  size_t count = std::min(op->getNumResults(), op->getNumOperands());
  inputs = op->getOperands().drop_back(count);
  outputs = op->getOperands().take_back(count);
  if (op->getNumRegions() == 1 && op->getRegion(0).hasOneBlock())
    body = &op->getRegion(0).front();
}

LogicalResult ExtensionOp::expect(bool holds, const Twine &what) {
  return holds ? success() : refuse(e, "expected " + what);
}

LogicalResult ExtensionOp::checkBody(TypeRange arguments, Type yielded) {
  if (!body || body->empty() || body->getArgumentTypes() != arguments ||
      body->back().getOperandTypes() != TypeRange(yielded))
    return refuse(e, formatv("expected a body of type {0}",
                             e.getFunctionType(arguments, yielded)));
  for (Operation &inner : llvm::drop_end(*body)) {
    if (!isScalarOp(&inner))
      return refuse(e, formatv("its body holds '{0}'. Write it in scalar "
                               "'arith' and 'math'",
                               inner.getName()));
    for (Operation *user : inner.getUsers())
      if (user->getBlock() != body || !inner.isBeforeInBlock(user))
        return refuse(e, formatv("its body uses the result of '{0}' before it "
                                 "is defined",
                                 inner.getName()));
  }
  return success();
}

FailureOr<int64_t> ExtensionOp::getAxis(Value tensor) {
  std::optional<int64_t> axis;
  if (Attribute given = attributes.get("dimension"))
    axis = getConstantIntValue(given);
  if (!axis || *axis < 0 || *axis >= getRank(tensor))
    return refuse(e, "expected a 'dimension' below " + Twine(getRank(tensor)));
  return *axis;
}

/// The combiner, if the body only applies one to its two arguments.
std::optional<Combiner> ExtensionOp::matchCombinerOfArguments() {
  Operation *last = getYielded().getDefiningOp();
  if (!last || !std::ranges::is_permutation(
                   llvm::to_vector(last->getOperands()),
                   llvm::to_vector_of<Value>(body->getArguments())))
    return std::nullopt;
  return matchCombiner(last);
}

//===----------------------------------------------------------------------===//
// Scatter
//===----------------------------------------------------------------------===//

/// `[0, 1]` or `array<i64: 0, 1>`.
static std::optional<Loops> readAxes(Attribute list) {
  if (auto dense = dyn_cast_if_present<DenseI64ArrayAttr>(list))
    return Loops(dense.asArrayRef());
  if (auto array = dyn_cast_if_present<ArrayAttr>(list))
    return getConstantIntValues(getAsOpFoldResult(array));
  return std::nullopt;
}

/// The number of `windows`, and then their extent on each axis of `dest`.
static Sizes alignWindows(const Tensor &dest, const Tensor &windows) {
  Sizes extents = windows.getShape();
  extents.insert(extents.begin() + 1, dest.getRank() + 1 - windows.getRank(),
                 1);
  return extents;
}

/// Writes each of N `windows`, which lie along the last axes of `dest`. Row n
/// of `starts` says where window n begins on the `mapped` axes.
static Tensor scatterWindows(const Tensor &dest, const Tensor &windows,
                             const Tensor &starts, ArrayRef<int64_t> mapped,
                             std::optional<Combiner> combiner) {
  Expansion &e = dest.getExpansion();
  // Loop 0 counts the windows, and loop a + 1 runs along axis a.
  Sizes extents = alignWindows(dest, windows);
  Domain domain(e, extents);
  Loops indexed, steps = {0};
  for (int64_t axis : llvm::seq(dest.getRank())) {
    Size own = extents[axis + 1], whole = dest.size(axis);
    if (llvm::is_contained(mapped, axis) ||
        (own.isStatic() && whole.isStatic() && own != whole)) {
      indexed.push_back(axis);
      steps.push_back(axis + 1);
    }
  }

  // The updates of all the indexed axes lie along the first of them.
  Loops order;
  Sizes shape;
  for (int64_t axis : llvm::seq(dest.getRank())) {
    Loops loops = axis == indexed.front()             ? steps
                  : llvm::is_contained(indexed, axis) ? Loops()
                                                      : Loops{axis + 1};
    order.append(loops);
    shape.push_back(product(domain.getExtents(loops)));
  }
  auto arrange = [&](const Tensor &x) -> Value {
    return domain.spread({x, domain.getLoops()}, order).reshape(shape);
  };
  auto indices = llvm::map_to_vector(indexed, [&](int64_t axis) {
    Tensor start;
    if (const auto *at = llvm::find(mapped, axis); at != mapped.end()) {
      Tensor column = starts.narrow(1, at - mapped.begin(), 1).flatten(0);
      start = domain.spread({column, {0}}, domain.getLoops());
    }
    if (start && extents[axis + 1] == 1)
      return arrange(start);
    Tensor within = domain.iota(axis + 1);
    return arrange(start ? start.to(e.getI64Type()) + within : within);
  });
  return dest.scatter(indexed, indices, e(arrange(windows.reshape(extents))),
                      combiner);
}

/// The same, but it drops each window that does not fit, as StableHLO does.
static Tensor scatterWhatFits(const Tensor &dest, const Tensor &windows,
                              const Tensor &starts, ArrayRef<int64_t> mapped,
                              std::optional<Combiner> combiner) {
  Expansion &e = dest.getExpansion();
  Sizes extents = alignWindows(dest, windows);
  Tensor fits;
  SmallVector<Tensor> columns;
  for (auto [k, axis] : llvm::enumerate(mapped)) {
    Tensor start = starts.narrow(1, k, 1).to(e.getI64Type());
    Size last = dest.size(axis) - extents[axis + 1];
    fits = fits & (start >= 0) & (start <= last.toScalar(e, e.getI64Type()));
    columns.push_back(start);
  }
  for (Tensor &start : columns)
    start = select(fits, start, 0);

  if (combiner) {
    Type type = dest.getDType().type;
    Sizes each = withExtent(Sizes(windows.getRank(), 1), 0, extents[0]);
    Tensor kept = select(fits.reshape(each), windows,
                         e(Scalar::constant(e, getIdentity(*combiner, type))));
    return scatterWindows(dest, kept, concat(columns, 1), mapped, combiner);
  }
  // Without an identity to write, such a window goes into a margin.
  int64_t axis = mapped.front();
  Size end = dest.size(axis);
  columns[0] = select(fits, columns[0], end.toScalar(e, e.getI64Type()));
  return scatterWindows(dest.pad(axis, 0, extents[axis + 1]), windows,
                        concat(columns, 1), mapped, combiner)
      .narrow(axis, 0, end);
}

static bool subtractsFirstArgument(Block *body, Value yielded) {
  Operation *op = yielded.getDefiningOp();
  return isa_and_present<arith::SubFOp, arith::SubIOp>(op) &&
         !yielded.getType().isInteger(1) &&
         op->getOperand(0) == body->getArgument(1) &&
         op->getOperand(1) == body->getArgument(0);
}

Results ExtensionOp::scatter() {
  std::optional<Loops> mapped = readAxes(attributes.get("dimension_map"));
  if (failed(expect(inputs.size() == 2 && outputs.size() == 1 && mapped,
                    "updates, indices, one destination and a 'dimension_map'")))
    return failure();
  Tensor updates = e(inputs[0]), indices = e(inputs[1]), dest = e(outputs[0]);
  int64_t depth = std::ssize(*mapped), batch = indices.getRank();
  // Indices of depth 1 may do without their last axis.
  if (batch > 1 && indices.size(batch - 1) == depth)
    --batch;
  int64_t inserted = dest.getRank() - (updates.getRank() - batch);
  Loops others = getOtherAxes(dest.getRank(), *mapped);
  Type type = dest.getDType().type;
  if (failed(expect(depth > 0 && std::ssize(others) + depth == dest.getRank(),
                    "distinct axes of the destination in 'dimension_map'")) ||
      failed(
          expect((depth == 1 || batch < indices.getRank()) &&
                     batch <= updates.getRank() && inserted >= 0 &&
                     (others.empty() || others.front() >= inserted) &&
                     indices.getDType().type.isInteger() &&
                     !indices.getDType().type.isInteger(1),
                 "an integer index or an axis of the updates for each axis")) ||
      failed(checkBody({updates.getDType().type, type}, type)))
    return failure();

  if (getYielded() == body->getArgument(1))
    return outputs;
  std::optional<Combiner> combiner = matchCombinerOfArguments();
  if (subtractsFirstArgument(body, getYielded())) {
    updates = updates * -1;
    combiner = Combiner::Sum;
  }
  if (!combiner && getYielded() != body->getArgument(0))
    return refuse(
        e, "its body neither replaces an element, nor takes a sum, "
           "difference, product, maximum, minimum, 'and' or 'or'. Scatter with "
           "one of those, and compute the rest before or after");
  ArrayRef<Size> shape = updates.getShape();
  Size count = product(shape.take_front(batch));
  bool raises = op->getName().getDialectNamespace() == "tm_tensor";
  return SmallVector<Value>{(raises ? scatterWindows : scatterWhatFits)(
      dest, updates.reshape(withAxis(Sizes(shape.drop_front(batch)), 0, count)),
      indices.reshape({count, depth}), *mapped, combiner)};
}

//===----------------------------------------------------------------------===//
// Scan
//===----------------------------------------------------------------------===//

/// An inclusive scan starts from its first element, and an exclusive one from
/// its accumulator. Either leaves its last output there.
Results ExtensionOp::scan() {
  auto inclusive = dyn_cast_if_present<BoolAttr>(attributes.get("inclusive"));
  if (failed(expect(inputs.size() == 1 && outputs.size() == 2 && inclusive &&
                        getRank(outputs[1]) + 1 == getRank(inputs[0]),
                    "an input, an output, an accumulator with one axis less, "
                    "and 'inclusive'")))
    return failure();
  Tensor x = e(inputs[0]), initial = e(outputs[1]);
  Type type = x.getDType().type;
  FailureOr<int64_t> axis = getAxis(inputs[0]);
  if (failed(axis) || failed(checkBody({type, type}, type)))
    return failure();

  SmallVector<Tensor> scanned = {x};
  std::optional<Combiner> combiner = matchCombinerOfArguments();
  if (inclusive.getValue() && combiner)
    initial = e(Scalar::constant(e, getIdentity(*combiner, type)))
                  .expand(initial.getShape());
  else if (inclusive.getValue())
    scanned.push_back(iota(e, x.getShape(), *axis, e.getI64Type()));
  auto apply = [&](Elements elements) {
    IRMapping copies;
    copies.map(body->getArgument(0), Value(elements[0]));
    copies.map(body->getArgument(1), Value(elements[1]));
    for (Operation &inner : llvm::drop_end(*body))
      dropFlags(e.clone(inner, copies));
    return Scalar(e, copies.lookupOrDefault(getYielded()));
  };
  auto step = [&](ArrayRef<Tensor> slices, const Tensor &state) -> Step {
    Tensor next = e(map(e, {state, slices[0]}, apply));
    if (slices.size() > 1)
      next = select(equal(slices[1], 0), slices[0], next).keep();
    return {inclusive.getValue() ? next : state, next};
  };
  auto [output, last] = builder::scan(scanned, *axis, initial, step);
  if (!inclusive.getValue() && !op->getResult(1).use_empty())
    last = output.narrow(*axis, x.size(*axis) - 1, 1).reshape(last.getShape());
  return SmallVector<Value>{output, last};
}

//===----------------------------------------------------------------------===//
// All of them
//===----------------------------------------------------------------------===//

Results ExtensionOp::run() {
  StringRef name = op->getName().stripDialect();
  auto rule = llvm::StringSwitch<Results (ExtensionOp::*)()>(name)
                  .Case("scatter", &ExtensionOp::scatter)
                  .Case("scan", &ExtensionOp::scan)
                  .Case("sort", &ExtensionOp::sort)
                  .Case("topk", &ExtensionOp::topK)
                  .Case("attention", &ExtensionOp::attention)
                  .Default(nullptr);
  if (!rule)
    return refuse(e, "of its dialect Frit knows scatter, scan, sort, topk and "
                     "attention. Have the frontend decompose it");
  // An attribute that no rule reads may change what the op means.
  for (NamedAttribute attribute : attributes)
    if (StringRef key = attribute.getName();
        !key.contains('.') &&
        !llvm::is_contained({"decomposition_config", "dimension",
                             "dimension_map", "inclusive", "indexing_maps",
                             "is_stable", "operandSegmentSizes", "scale",
                             "unique_indices"},
                            key))
      return refuse(e, "Frit does not know its attribute '" + key +
                           "'. Have the frontend decompose the op");
  if (failed(
          expect(!outputs.empty() &&
                     TypeRange(ValueRange(outputs)) == op->getResultTypes() &&
                     llvm::all_of(outputs, isTensor) &&
                     (name == "attention" || llvm::all_of(inputs, isTensor)),
                 "tensors, of which the last have the types of the results")))
    return failure();
  return (this->*rule)();
}

Results importExtension(Expansion &e, Operation *op) {
  return ExtensionOp(e, op).run();
}

} // namespace frit::importer
