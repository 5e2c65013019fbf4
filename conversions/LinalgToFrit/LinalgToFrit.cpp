// The import pass: the order in which its preparations and its rules run.

#include "conversions/LinalgToFrit/Domain.h"
#include "conversions/LinalgToFrit/Passes.h"
#include "conversions/LinalgToFrit/Sizes.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/common/Refusal.h"
#include "dialects/fused/FusedOps.h"
#include "dialects/kernel/KernelOps.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/support/Dataflow.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace frit {
#define GEN_PASS_DEF_CONVERTLINALGTOFRITPASS
#include "conversions/LinalgToFrit/Passes.h.inc"
} // namespace frit

void frit::registerLinalgDialects(DialectRegistry &registry) {
  registry.insert<affine::AffineDialect, cf::ControlFlowDialect,
                  linalg::LinalgDialect, ml_program::MLProgramDialect>();
}

namespace frit::importer {

static bool isOf(Operation *op, std::initializer_list<StringRef> dialects) {
  return op->isRegistered() &&
         llvm::is_contained(dialects, op->getName().getDialectNamespace());
}

static bool isUpstream(Operation *op) {
  return isOf(op, {"affine", "arith", "linalg", "math", "tensor"});
}

LogicalResult refuse(Expansion &e, const Twine &reason) {
  e.getInsertionPoint()->setDiscardableAttr(kRefusalAttr,
                                            e.getStringAttr(reason));
  return failure();
}

bool isInScalarBody(Operation *op) {
  Operation *parent = op->getParentOp();
  while (parent && isOf(parent, {"scf"}))
    parent = parent->getParentOp();
  return parent &&
         (isOf(parent, {"linalg", "pw", "tensor"}) || isExtension(parent));
}

Operation *findEffect(Operation *op) {
  Operation *found = nullptr;
  op->walk([&](Operation *inner) {
    if (!found && inner != op && inner->getNumRegions() == 0 &&
        !isa<cf::AssertOp>(inner) && !isMemoryEffectFree(inner))
      found = inner;
  });
  return found;
}

//===----------------------------------------------------------------------===//
// Rules
//===----------------------------------------------------------------------===//

static LogicalResult refuseType(Expansion &e, Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  std::string advice = formatv("Use {0}", kElementTypeNames);
  if (isa<BaseMemRefType>(type))
    advice = "Give Frit the program on tensors, before it is bufferized";
  else if (isa<UnrankedTensorType>(type))
    advice = "Give the tensor a rank";
  else if (tensor && tensor.getEncoding())
    advice = "Use a dense tensor, without an encoding";
  return refuse(e, formatv("Frit lacks the type {0}. {1}", type, advice));
}

static Results importGlobal(Expansion &e, Operation *load) {
  auto name = load->getAttrOfType<SymbolRefAttr>("global");
  auto global =
      SymbolTable::lookupNearestSymbolFrom<ml_program::GlobalOp>(load, name);
  if (!global || global.getIsMutable() ||
      !isa_and_present<TypedAttr>(global.getValueAttr()) ||
      !arith::ConstantOp::isBuildableWith(global.getValueAttr(),
                                          load->getResult(0).getType()))
    return refuse(e, formatv("{0} is mutable, or has no value of this type. "
                             "Pass it as an argument",
                             name));
  return SmallVector<Value>{
      arith::ConstantOp::create(e, cast<TypedAttr>(global.getValueAttr()))};
}

static Results importOp(Expansion &e, Operation *op) {
  // These may read a shape, which is folded and not converted.
  if (isa<tensor::ExtractOp>(op))
    return importTensorOp(e, op);
  TypeRange operands(op->getOperands().drop_back(isa<tensor::ReshapeOp>(op)));
  for (Type type : llvm::concat<Type>(operands, op->getResultTypes()))
    if (!isSupportedType(type))
      return refuseType(e, type);
  if (isExtension(op))
    return importExtension(e, op);
  if (isOf(op, {"ml_program"}))
    return importGlobal(e, op);
  if (isOf(op, {"arith", "math", "tensor"}))
    return importTensorOp(e, op);
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return importLoop(e, loop);
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return importGuardedBroadcast(e, branch);
  if (isa<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(op))
    return importAffine(e, op);
  if (isa<linalg::PackOp, linalg::UnPackOp>(op))
    return importPacking(e, op);
  return importStructured(e, op);
}

//===----------------------------------------------------------------------===//
// The pass
//===----------------------------------------------------------------------===//

namespace {
class Importer {
public:
  explicit Importer(Operation *root) : root(root) {}

  /// Returns whether anything has changed.
  bool run();

private:
  using Rule = Results (*)(Expansion &, Operation *);

  bool replace(Operation *op, Rule rule = importOp);
  void replaceAll(bool (*applies)(Operation *), Rule rule = importOp);
  void prepare();
  void replaceLoops();
  void eraseDeadOps();
  void refuseLoneElements();

  Operation *root;
  DenseSet<Operation *> created;
  bool changed = false;
};
} // namespace

bool Importer::replace(Operation *op, Rule rule) {
  Expansion e(op->getLoc(), op);
  Operation *previous = op->getPrevNode();
  Results results = rule(e, op);
  if (succeeded(results))
    for (auto [old, result] : llvm::zip_equal(op->getResults(), *results))
      old.replaceAllUsesWith(
          old.getType() == result.getType()
              ? result
              : tensor::CastOp::create(e, old.getType(), result));

  // Reports call each new op by the name of the one that was written.
  Location loc = op->getLoc();
  if (rule == importOp)
    loc = NameLoc::get(op->getName().getIdentifier(), loc);
  for (Operation *next = op->getPrevNode(); next != previous;) {
    Operation *current = std::exchange(next, next->getPrevNode());
    current->setLoc(loc);
    if (failed(results))
      current->erase();
    else
      created.insert(current);
  }
  if (failed(results))
    return false;
  op->erase();
  return changed = true;
}

void Importer::replaceAll(bool (*applies)(Operation *), Rule rule) {
  root->walk([&](Operation *op) {
    if (op != root && applies(op))
      replace(op, rule);
  });
}

/// Moves a question for an extent out of the scalar body that asks it.
static bool hoistExtent(tensor::DimOp dim) {
  Operation *parent = dim->getParentOp();
  std::optional<int64_t> axis = dim.getConstantIndex();
  if (!axis || !isInScalarBody(dim) || isOf(parent, {"scf"}) ||
      dim.getSource().getParentRegion() == dim->getParentRegion())
    return false;
  OpBuilder builder(parent);
  dim.replaceAllUsesWith(Value(
      tensor::DimOp::create(builder, dim.getLoc(), dim.getSource(), *axis)));
  dim.erase();
  return true;
}

/// After this, sizes are arithmetic on scalars, and loops have no effects.
void Importer::prepare() {
  root->walk([&](func::FuncOp op) { changed |= makeSignless(op); });
  replaceAll([](Operation *op) {
    return isa<tensor::ExtractOp, tensor::RankOp, tensor::ReshapeOp,
               ml_program::GlobalLoadOp, ml_program::GlobalLoadConstOp>(op) ||
           (isOf(op, {"affine"}) && op->getNumResults() == 1);
  });
  root->walk([&](Operation *op) {
    if (auto branch = dyn_cast<scf::IfOp>(op); branch && op != root)
      changed |= flattenBranch(branch);
    else if (auto loop = dyn_cast<scf::ForOp>(op); loop && op != root)
      changed |= unrollInBody(loop);
  });
  root->walk([&](tensor::DimOp op) { changed |= hoistExtent(op); });
  replaceAll(
      [](Operation *op) { return isExtension(op) && !isInScalarBody(op); });
  changed |= replaceAssertions(root);
}

/// Loops are recognised by the ops in them, as they were written. An outer loop
/// goes first, and leaves copies of the inner ones.
void Importer::replaceLoops() {
  root->walk(
      [&](scf::ForOp op) { changed |= op != root && normalizeLoop(op); });
  for (bool again = true; std::exchange(again, false);)
    root->walk<WalkOrder::PreOrder>([&](scf::ForOp op) {
      if (op == root || op.getNumResults() == 0 || !replace(op))
        return WalkResult::advance();
      again = true;
      return WalkResult::skip();
    });
}

/// A dead primitive that was written stays, for the sake of its checks.
void Importer::eraseDeadOps() {
  DenseSet<Attribute> named;
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && (isUpstream(op) || created.contains(op)) &&
        isOpTriviallyDead(op))
      op->erase();
    else if (isOf(op, {"ml_program"}))
      named.insert(op->getAttr("global"));
  });
  root->walk([&](ml_program::GlobalOp global) {
    if (!named.contains(SymbolRefAttr::get(global)))
      global.erase();
  });
}

/// The first op that uses `element`, or what is computed from it, and is no
/// arithmetic. Null if each such op is control flow, or is itself refused.
static Operation *findUser(Operation *element) {
  SetVector<Operation *> reached;
  reached.insert_range(element->getUsers());
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *user = reached[next];
    if (isScalarOp(user) || isa<tensor::ExtractOp>(user))
      reached.insert_range(user->getUsers());
    else if (isOf(user, {"axis", "fused", "pw", "view"}))
      return user;
  }
  return nullptr;
}

/// An element that is still read by itself is a size, or a fused op's number.
void Importer::refuseLoneElements() {
  root->walk([&](tensor::ExtractOp op) {
    Operation *user = isInScalarBody(op) ? nullptr : findUser(op);
    if (!user)
      return;
    auto named = dyn_cast<NameLoc>(user->getLoc());
    Expansion e(op.getLoc(), op);
    (void)refuse(e, formatv("'{0}' takes a size or a scalar operand from this "
                            "element, and those are never data. Compute it "
                            "from extents and scalar arguments",
                            named ? named.getName().getValue()
                                  : user->getName().getStringRef()));
  });
}

bool Importer::run() {
  prepare();
  replaceLoops();
  replaceAll([](Operation *op) {
    return isa<scf::IfOp>(op) && op->getNumResults() > 0;
  });
  replaceAll([](Operation *op) {
    auto types =
        llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes());
    return isUpstream(op) && !isa<tensor::DimOp, tensor::CastOp>(op) &&
           llvm::any_of(types, llvm::IsaPred<ShapedType>) &&
           (!isInScalarBody(op) || isa<tensor::ExtractOp>(op));
  });
  bool hasElements = support::holds<tensor::ExtractOp>(root);
  if (hasElements)
    replaceAll([](Operation *op) { return isOf(op, {"pw", "view"}); },
               importDataScalars);
  changed |= rewriteSizes(root);
  if (changed || hasElements)
    eraseDeadOps();
  if (hasElements)
    refuseLoneElements();
  return changed || hasElements;
}

} // namespace frit::importer

namespace {
struct ConvertLinalgToFritPass
    : frit::impl::ConvertLinalgToFritPassBase<ConvertLinalgToFritPass> {
  void runOnOperation() override {
    if (!frit::importer::Importer(getOperation()).run())
      markAllAnalysesPreserved();
  }
};
} // namespace
