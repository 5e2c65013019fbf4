// The tensors of a program that lie in another's buffer: those written in
// place, the pieces of a whole, and views that strides can stand for.

#include "passes/rangeify/ProgramWriter.h"

#include "dialects/view/ViewOps.h"
#include "passes/analysis/GroupFormula.h"
#include "passes/fusion/Storage.h"
#include "passes/support/Dataflow.h"

using namespace mlir;

namespace frit {

/// Whether `use` leaves the memory of its tensor as it is, and to itself.
static bool onlyReads(OpOperand &use) {
  Operation *user = use.getOwner();
  if (auto scan = dyn_cast<axis::ScanOp>(user))
    return use.getOperandNumber() < scan.getInputs().size();
  return user->getParentOfType<kernel::RegionOp>() && !writesInPlace(user) &&
         !user->hasTrait<OpTrait::IsTerminator>();
}

/// Whether `tensor` is computed into row-major memory, which may lie anywhere.
static bool isStoredDensely(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (auto loop = dyn_cast_or_null<axis::ScanOp>(op))
    return llvm::is_contained(loop.getOutputs(), tensor);
  if (!isStoredInPieces(op) && !isa_and_present<kernel::RegionOp>(op))
    return false;
  auto axes = op->getAttrOfType<DenseI64ArrayAttr>(kInnermostAttr);
  return !axes || axes[cast<OpResult>(tensor).getResultNumber()] == -1;
}

/// A tensor that is stored anyway, such as a scan's or a scatter's, lies in a
/// result of the function that only reshapes it.
void ProgramWriter::placeInResult(kernel::RegionOp region) {
  Value result = region.getResult(0);
  Value source = support::lookThrough<view::ReshapeOp>(
      region.getBody()->getTerminator()->getOperand(0));
  if (!isStoredDensely(source) || source.getParentBlock() == region.getBody() ||
      !getParameter(result)->strides.empty() || getParameter(source) ||
      containers.contains(source) || donors.contains(source) ||
      !llvm::all_of(source.getUses(), onlyReads))
    return;
  containers[source] = result;
  aliases.insert(region);
}

/// Views that are stored only for a loop's sake lie in their source, if strides
/// can say where.
void ProgramWriter::aliasView(kernel::RegionOp region) {
  if (region.getNumResults() != 1 || region->getParentOp() != function ||
      !llvm::all_of(region.getBody()->without_terminator(),
                    llvm::IsaPred<ViewOpInterface>))
    return;
  Value result = region.getResult(0);
  if (getParameter(result))
    return placeInResult(region);
  if (!llvm::all_of(result.getUses(), onlyReads) ||
      llvm::none_of(result.getUsers(), llvm::IsaPred<axis::ScanOp>))
    return;
  IndexAlgebra &algebra = sizes.getAlgebra();
  Index index =
      llvm::map_to_vector<4>(sizes.getShape(result),
                             [&](IndexExpr n) { return algebra.makeRange(n); });
  Formula formula(algebra, region.getContext());
  auto contains = [&](Operation *op) { return region->isProperAncestor(op); };
  constexpr int64_t kBudget = 256;
  const Node *load =
      ElementWalk(formula, sizes, contains, {kBudget, kBudget, target.int64})
          .getElement(region.getBody()->getTerminator()->getOperand(0), index);
  if (!load || load->kind != Node::Load || !load->inputs.empty())
    return;
  if (const Parameter *parameter = getParameter(load->source);
      (parameter && parameter->donated) || donors.contains(load->source))
    return;
  IndexExpr offset = load->exprs[0];
  Shape strides;
  // Fusion has judged a loop's products by the axes on which their factors
  // depend. So those must keep a stride, even if they have one element.
  bool mayRepeat =
      llvm::none_of(result.getUsers(), support::holds<axis::ContractOp>);
  for (auto [range, dense] : llvm::zip_equal(index, sizes.getStrides(result))) {
    std::optional<IndexExpr> stride =
        range == 0 ? dense : offset.getStride(range);
    if (!stride || !stride->getRanges().empty() || (*stride == 0 && !mayRepeat))
      return;
    strides.push_back(*stride);
    offset = offset - *stride * range;
  }
  sizes.setLayout(result, strides, offset);
  containers[result] = load->source;
  aliases.insert(region);
}

void ProgramWriter::shareMemory(kernel::RegionOp region) {
  Operation *last = region.getBody()->getTerminator()->getPrevNode();
  if (!last || !writesInPlace(last))
    return aliasView(region);
  for (auto [value, result] : llvm::zip_equal(
           last->getNextNode()->getOperands(), region.getResults())) {
    Operation *write = value.getDefiningOp();
    if (!write || !writesInPlace(write))
      continue;
    // The last tensor of a chain of writes decides where all of them lie.
    Value dest = write->getOperand(0);
    if (write->hasAttr(kPiecesAttr)) {
      int64_t whole = wholes.lookup_or(dest, std::ssize(wholes));
      wholes[result] = whole;
    }
    if (isa<BlockArgument>(dest)) {
      donors[result] = dest;
      llvm::erase(spare, dest);
      continue;
    }
    containers[dest] = result;
    if (Value donor = donors.lookup(dest))
      donors[result] = donor;
  }
}

LogicalResult ProgramWriter::layOutResults(Operation *op) {
  if (!op->hasAttr(kInnermostAttr))
    return success();
  auto axes = op->getAttrOfType<DenseI64ArrayAttr>(kInnermostAttr);
  auto region = dyn_cast<kernel::RegionOp>(op);
  if (!axes || axes.size() != op->getNumResults() ||
      !(region ? computesEachElement(region) : isStoredInPieces(op)))
    return op->emitOpError("cannot have this '")
           << kInnermostAttr
           << "': expected an axis for each result, of a kernel that has no "
              "scan and no write in place";
  for (auto [result, axis] :
       llvm::zip_equal(op->getResults(), axes.asArrayRef())) {
    Shape shape = sizes.getShape(result);
    if (axis == -1)
      continue;
    if (axis < 0 || axis >= std::ssize(shape) ||
        !llvm::all_of(result.getUses(), onlyReads))
      return op->emitOpError("cannot store a result with axis ")
             << axis << " innermost: expected an axis of a tensor that only "
             << "kernels read";
    sizes.setLayout(result, getStridesWithInnermost(shape, axis),
                    sizes.getAlgebra().getConstant(0));
  }
  return success();
}

/// The host computes where each of many pieces starts, and passes that to the
/// kernels, so that equal pieces have one kernel.
void ProgramWriter::layOutPieces(Operation *op) {
  IndexAlgebra &algebra = sizes.getAlgebra();
  Value whole = op->getResult(0);
  int64_t axis = getJoinedAxis(op), number = std::ssize(wholes);
  Shape strides = sizes.getStrides(whole);
  for (IndexExpr &stride : strides)
    stride = sizes.abbreviate(stride);
  IndexExpr step = strides[axis], start = algebra.getConstant(0);
  IndexExpr corner = sizes.getAddress(whole, Index(strides.size(), start));
  bool isStack = isa<view::StackOp>(op);
  if (isStack)
    strides.erase(strides.begin() + axis);
  auto lengths = llvm::map_to_vector(op->getOperands(), [&](Value piece) {
    return isStack ? algebra.getConstant(1) : sizes.getShape(piece)[axis];
  });
  // The starts count in this unit, so that the kernels know their alignment.
  int64_t unit = 8;
  for (IndexExpr length : ArrayRef(lengths).drop_back())
    while (!length.isMultipleOf(unit))
      unit /= 2;

  for (auto [piece, length] : llvm::zip_equal(op->getOperands(), lengths)) {
    IndexExpr given = start;
    if (lengths.size() > kFewPieces) {
      given = sizes.makeSymbol({SizeAnalysis::Source::Sum, {}, 0, start});
      writeSize(given);
    }
    sizes.setLayout(piece, strides, corner + given * unit * step);
    containers[piece] = whole;
    wholes[piece] = number;
    start = (start.getConstant() ? start : given) + length / unit;
  }
}

} // namespace frit
