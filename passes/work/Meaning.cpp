// Copies a function, expands its fused ops, and finds its sizes.

#include "passes/work/Meaning.h"

#include "dialects/fused/FusedOps.h"

using namespace mlir;
using frit::fused::UnfusableOpInterface;

namespace frit::work {

/// Stops the expansion of an op that expands to itself.
constexpr int kMaxDepth = 32;

static bool hasStaticResults(Operation *op) {
  return llvm::all_of(op->getResultTypes(), [](Type type) {
    return cast<ShapedType>(type).hasStaticShape();
  });
}

LogicalResult Meaning::expandWithin(Operation *root, bool forShapes,
                                    int depth) {
  SmallVector<Operation *> found;
  root->walk([&](UnfusableOpInterface op) {
    if (!slidesOrSamples(op) || (forShapes && !hasStaticResults(op)))
      found.push_back(op);
  });
  return success(llvm::all_of(found, [&](Operation *op) {
    return succeeded(expand(op, forShapes, depth));
  }));
}

LogicalResult Meaning::expand(Operation *op, bool forShapes, int depth) {
  if (depth == kMaxDepth)
    return failure();
  Operation *previous = op->getPrevNode();
  OpBuilder builder(op);
  FailureOr<SmallVector<Value>> results =
      cast<UnfusableOpInterface>(op).unfuse(builder);
  if (failed(results) ||
      !llvm::equal(ValueRange(*results).getTypes(), op->getResultTypes()))
    return failure();
  if (forShapes) {
    for (auto [result, standIn] : llvm::zip(op->getResults(), *results)) {
      standIns[result] = standIn;
      for (OpOperand &use : result.getUses())
        diverted.emplace_back(&use, result);
    }
  }
  op->replaceAllUsesWith(*results);

  SmallVector<Operation *> created;
  for (Operation *each = op->getPrevNode(); each != previous;
       each = each->getPrevNode()) {
    each->walk([&](Operation *inner) { inner->setLoc(op->getLoc()); });
    created.push_back(each);
  }
  if (!forShapes)
    op->erase();
  return success(llvm::all_of(llvm::reverse(created), [&](Operation *part) {
    return succeeded(expandWithin(part, forShapes, depth + 1));
  }));
}

std::unique_ptr<Meaning> Meaning::of(func::FuncOp original) {
  if (!original.getBody().hasOneBlock())
    return nullptr;
  ScopedDiagnosticHandler silence(original.getContext(),
                                  [](Diagnostic &) { return success(); });
  auto meaning = std::make_unique<Meaning>();
  func::FuncOp copy = *(meaning->function = original.clone());
  if (failed(meaning->expandWithin(copy, /*forShapes=*/false, 0)) ||
      failed(meaning->expandWithin(copy, /*forShapes=*/true, 0)))
    return nullptr;
  meaning->sizes = SizeAnalysis::run(copy);
  if (!meaning->sizes)
    return nullptr;
  for (auto [use, value] : llvm::reverse(meaning->diverted))
    use->set(value);
  return meaning;
}

Extents Meaning::getExtents(Value tensor) {
  while (Value standIn = standIns.lookup(tensor))
    tensor = standIn;
  return llvm::map_to_vector<4>(sizes->getShape(tensor), std::ref(evaluate));
}

double Meaning::countElements(Value tensor) {
  return llvm::product_of(getExtents(tensor));
}

double Meaning::getSize(OpFoldResult size) {
  auto value = dyn_cast<Value>(size);
  IndexExpr expr = value ? sizes->lookUpSize(value) : sizes->getSize(size);
  return expr ? evaluate(expr) : 1;
}

} // namespace frit::work
