// Removes from a map the inputs and results that it does not need. A tensor
// that the body ignores still has its shape checked at launch, so it goes only
// if that check is decided already or made by another.

#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace frit;
using namespace frit::pw;

static bool hasStaticShape(Value tensor) {
  return getTensorType(tensor).hasStaticShape();
}

/// Whether another of the map's tensors has every static extent of `tensor`.
static bool isShapeStatedElsewhere(MapOp map, Value tensor) {
  SmallVector<Value> others(map.getInputs());
  llvm::append_range(others, map.getResults());
  SmallVector<int64_t> shape = getCommonShape(others);
  llvm::erase(others, tensor);
  return !others.empty() && getCommonShape(others) == shape;
}

static void eraseInput(MapOp map, unsigned index, PatternRewriter &rewriter) {
  rewriter.modifyOpInPlace(map, [&] {
    map.getInputsMutable().erase(index);
    map.getBody()->eraseArgument(index);
  });
}

static LogicalResult mergeRepeatedInput(MapOp map, PatternRewriter &rewriter) {
  DenseMap<Value, Value> elementOf;
  for (auto [index, input] : llvm::enumerate(map.getInputs())) {
    Value element = map.getBody()->getArgument(index);
    auto [first, isNew] = elementOf.try_emplace(input, element);
    if (isNew)
      continue;
    rewriter.replaceAllUsesWith(element, first->second);
    eraseInput(map, index, rewriter);
    return success();
  }
  return failure();
}

static LogicalResult dropUnusedInput(MapOp map, PatternRewriter &rewriter) {
  if (map.getInputs().size() == 1 &&
      !llvm::all_of(map.getResults(), hasStaticShape))
    return failure();
  for (auto [index, input] : llvm::enumerate(map.getInputs())) {
    if (map.getBody()->getArgument(index).use_empty() &&
        hasStaticShape(input) && isShapeStatedElsewhere(map, input)) {
      eraseInput(map, index, rewriter);
      return success();
    }
  }
  return failure();
}

static LogicalResult dropUnusedResult(MapOp map, PatternRewriter &rewriter) {
  if (map.getNumResults() == 1)
    return failure();
  for (OpResult result : map.getResults()) {
    if (!result.use_empty() || !isShapeStatedElsewhere(map, result))
      continue;
    unsigned index = result.getResultNumber();
    Operation *yield = map.getBody()->getTerminator();
    rewriter.modifyOpInPlace(yield, [&] { yield->eraseOperand(index); });
    BitVector erased(map.getNumResults());
    rewriter.eraseOpResults(map, erased.set(index));
    return success();
  }
  return failure();
}

/// Replaces a result that only copies an input with that input.
static LogicalResult forwardCopiedInput(MapOp map, PatternRewriter &rewriter) {
  ValueRange inputs = map.getInputs();
  if (inputs.empty())
    return failure();
  ArrayRef<int64_t> shape = getStaticShape(inputs.front());
  auto hasShape = [&](Value tensor) { return getStaticShape(tensor) == shape; };
  bool checksNothing = llvm::all_of(inputs, hasShape) &&
                       llvm::all_of(map.getResults(), hasShape) &&
                       (inputs.size() == 1 || ShapedType::isStaticShape(shape));
  if (!checksNothing)
    return failure();

  for (auto [result, yielded] :
       llvm::zip_equal(map.getResults(), map.getYieldedValues())) {
    auto element = dyn_cast<BlockArgument>(yielded);
    if (element && element.getOwner() == map.getBody() && !result.use_empty()) {
      rewriter.replaceAllUsesWith(result, inputs[element.getArgNumber()]);
      return success();
    }
  }
  return failure();
}

void MapOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                        MLIRContext * /*context*/) {
  patterns.add(mergeRepeatedInput);
  patterns.add(dropUnusedInput);
  patterns.add(dropUnusedResult);
  patterns.add(forwardCopiedInput);
}
