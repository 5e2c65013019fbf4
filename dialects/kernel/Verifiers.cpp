// The constraints of the kernel dialect that ODS cannot declare.

#include "dialects/common/Scalars.h"
#include "dialects/kernel/KernelOps.h"
#include "dialects/kernel/Tables.h"
#include "dialects/kernel/Target.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit::kernel {

//===----------------------------------------------------------------------===//
// Groups and ranges
//===----------------------------------------------------------------------===//

static YieldOp getYield(Block *body) {
  return body->empty() ? YieldOp() : dyn_cast<YieldOp>(body->back());
}

LogicalResult RegionOp::verify() {
  YieldOp yield = getYield(getBody());
  if (!yield || yield.getOperandTypes() != getResultTypes())
    return emitOpError("must end by yielding ") << getResultTypes();
  return success();
}

static LogicalResult verifyArguments(FunctionOpInterface function) {
  if (cast<FunctionType>(function.getFunctionType()).getNumResults() != 0)
    return function.emitOpError("must return nothing");
  for (Type type : function.getArgumentTypes()) {
    if (isa<TensorMapType>(type) && isa<EntryOp>(function))
      continue;
    auto buffer = dyn_cast<BufferType>(type);
    if (buffer ? buffer.getShared() : !type.isIntOrIndexOrFloat())
      return function.emitOpError("takes device buffers and scalars, found ")
             << type;
  }
  return success();
}

LogicalResult FuncOp::verify() {
  if (isExternal() || getBody()->empty() || !isa<ParallelOp>(getBody()->back()))
    return emitOpError("must end with a 'kernel.parallel'");
  return verifyArguments(*this);
}

/// `count` is the number of expressions that the op needs, if that is fixed.
template <typename OpTy>
static LogicalResult verifyMap(OpTy op, std::optional<size_t> count) {
  AffineMap map = op.getMap();
  if (map.getNumInputs() != op.getMapOperands().size())
    return op.emitOpError("needs ")
           << map.getNumInputs() << " operands for its expressions, found "
           << op.getMapOperands().size();
  if (count && map.getNumResults() != *count)
    return op.emitOpError("needs ")
           << *count << " expressions, found " << map.getNumResults();
  return success();
}

template <typename OpTy>
static LogicalResult verifyRanges(OpTy op) {
  Block *body = op.getBody();
  if (op.getMap().getNumDims() != 0 ||
      !llvm::all_of(body->getArgumentTypes(), llvm::IsaPred<IndexType>))
    return op.emitOpError("needs 'index' ranges with extents made of symbols");
  return verifyMap(op, body->getNumArguments());
}

LogicalResult ParallelOp::verify() { return verifyRanges(*this); }

LogicalResult ScanOp::verify() {
  if (getBody()->getNumArguments() != 1)
    return emitOpError("needs one range, found ")
           << getBody()->getNumArguments();
  return verifyRanges(*this);
}

LogicalResult SortOp::verify() {
  if (getBody()->getNumArguments() != 2)
    return emitOpError("needs two ranges, found ")
           << getBody()->getNumArguments();
  YieldOp yield = getYield(getBody());
  if (!yield || yield.getNumOperands() != 1 ||
      !yield.getOperand(0).getType().isIntOrFloat())
    return emitOpError("must end by yielding one scalar");
  return verifyRanges(*this);
}

LogicalResult StateOp::verify() {
  YieldOp yield = getYield(getBody());
  if (!yield || yield.getNumOperands() != 1 ||
      getType() != BufferType::get(yield.getOperand(0).getType(), true))
    return emitOpError(
        "must yield one element of the shared buffer that it gives");
  return verifyRanges(*this);
}

LogicalResult ReduceOp::verify() {
  YieldOp yield = getYield(getBody());
  if (!yield || yield.getNumOperands() != 1 ||
      !yield.getOperand(0).getType().isIntOrFloat())
    return emitOpError("must end by yielding one scalar");
  Type expected = yieldsPosition(getCombiner())
                      ? IntegerType::get(getContext(), 64)
                      : yield.getOperand(0).getType();
  if (getType() != expected)
    return emitOpError("must give ") << expected << ", found " << getType();
  return verifyRanges(*this);
}

static bool canMultiply(Type lhs, Type rhs) {
  return lhs == rhs || (isFp8(lhs) && isFp8(rhs));
}

LogicalResult ContractOp::verify() {
  YieldOp yield = getYield(getBody());
  if (!yield || yield.getNumOperands() != 2 ||
      !canMultiply(yield.getOperand(0).getType(),
                   yield.getOperand(1).getType()))
    return emitOpError("must end by yielding two scalars of one type");
  Type factor = yield.getOperand(0).getType();
  if (!factor.isIntOrFloat() || !getType().isIntOrFloat() ||
      factor.isInteger() != getType().isInteger() ||
      (factor != getType() &&
       factor.getIntOrFloatBitWidth() >= getType().getIntOrFloatBitWidth()))
    return emitOpError("cannot widen ") << factor << " to " << getType();
  return verifyRanges(*this);
}

static LogicalResult verifyMask(Operation *op, Value mask) {
  if (mask && !mask.getDefiningOp<MaskOp>())
    return op->emitOpError("needs the result of a 'kernel.mask' as its mask");
  return success();
}

LogicalResult IndexOp::verify() { return verifyMap(*this, 1); }

LogicalResult MaskOp::verify() { return verifyMap(*this, std::nullopt); }

LogicalResult StoreOp::verify() { return verifyMap(*this, 1); }

LogicalResult LoadOp::verify() {
  return success(succeeded(verifyMap(*this, 1)) &&
                 succeeded(verifyMask(*this, getMask())));
}

LogicalResult ClampOp::verify() {
  return success(succeeded(verifyMap(*this, 1)) &&
                 succeeded(verifyMask(*this, getMask())));
}

//===----------------------------------------------------------------------===//
// Device ops
//===----------------------------------------------------------------------===//

LogicalResult EntryOp::verify() {
  if (getThreadsAttr().getInt() < 1)
    return emitOpError("needs at least one thread, found ")
           << getThreadsAttr().getInt();
  if (getSpan() && getSpanAttr().getInt() < 1)
    return emitOpError("needs a span of at least one block, found ")
           << getSpanAttr().getInt();
  return verifyArguments(*this);
}

LogicalResult SharedOp::verify() {
  if (!isa<EntryOp>((*this)->getParentOp()))
    return emitOpError("must stand directly in a 'kernel.entry'");
  if (!getType().getShared() || getSizeAttr().getInt() < 1)
    return emitOpError("must give a shared buffer that is not empty");
  return success();
}

template <typename OpTy>
static LogicalResult verifyAccess(OpTy op, Type type) {
  Type element = op.getBuffer().getType().getElementType();
  if (getElementTypeOrSelf(type) != element)
    return op.emitOpError("must access elements of ")
           << element << ", found " << type;
  if (!llvm::isPowerOf2_64(op.getAlign()))
    return op.emitOpError("needs a power of two as its alignment, found ")
           << op.getAlign();
  auto lanes = op.getMask() ? dyn_cast<VectorType>(op.getMask().getType())
                            : VectorType();
  if (lanes && lanes.clone(element) != type)
    return op.emitOpError("needs one mask lane per element of ")
           << type << ", found " << lanes;
  return success();
}

LogicalResult ReadOp::verify() { return verifyAccess(*this, getType()); }

LogicalResult WriteOp::verify() {
  return verifyAccess(*this, getValue().getType());
}

LogicalResult AtomicOp::verify() {
  using enum Combiner;
  if (!llvm::is_contained({Sum, Max, Min, UMax, UMin}, getCombiner()))
    return emitOpError("needs sum, max, min, umax or umin, found ")
           << stringifyCombiner(getCombiner());
  return success();
}

LogicalResult MmaOp::verify() {
  FragmentType lhs = getLhs().getType(), rhs = getRhs().getType();
  if (lhs.getRole() != FragmentRole::Lhs ||
      rhs.getRole() != FragmentRole::Rhs ||
      getType().getRole() != FragmentRole::Sum ||
      !canMultiply(lhs.getElementType(), rhs.getElementType()))
    return emitOpError("needs an lhs and an rhs of one type, and a sum, found ")
           << getOperandTypes();
  return success();
}

LogicalResult WgmmaOp::verify() {
  constexpr unsigned kMostResults = 128;
  size_t count = getNumResults();
  if (count == 0 || count % 4 != 0 || count > kMostResults ||
      (!getSums().empty() && getSums().size() != count))
    return emitOpError(
               "needs a multiple of 4 results, at most 128, and as many "
               "sums or none, found ")
           << count << " and " << getSums().size();
  Type operand = getRhs().getType().getElementType();
  const MatrixInstruction *instruction =
      MatrixInstruction::find(Target::Cuda, MatrixInstruction::Wgmma, operand);
  if (!instruction)
    return emitOpError("has no instruction for operands of ") << operand;
  if (getByteSize(operand) != 2 &&
      (!getLhs() || getLhsTransposed() || getRhsTransposed()))
    return emitOpError("needs operands of ")
           << operand << " to be K-major, in shared memory";
  Type sum = MatrixInstruction::getSumType(operand);
  auto isSum = [&](Type type) { return type == sum; };
  if ((getLhs() &&
       !canMultiply(getLhs().getType().getElementType(), operand)) ||
      !llvm::all_of(getResultTypes(), isSum) ||
      !llvm::all_of(getSums().getTypes(), isSum))
    return emitOpError("needs operands of one type, and sums of ") << sum;
  if (getDepth() == 0 || getDepth() % instruction->k != 0 ||
      getPairs().size() != (getLhs() ? 0 : getDepth() / 4))
    return emitOpError("needs a depth that is a multiple of ")
           << instruction->k
           << ", and either an lhs or a quarter as many pairs, found "
           << getDepth() << " and " << getPairs().size();
  return success();
}

LogicalResult WgmmaWaitOp::verify() {
  if (!llvm::equal(getSums().getTypes(), getResultTypes()))
    return emitOpError("needs a result for each sum");
  return success();
}

//===----------------------------------------------------------------------===//
// Host ops
//===----------------------------------------------------------------------===//

LogicalResult ProgramOp::verify() {
  SmallVector<Type> expected;
  for (Type type : getSignature().getInputs()) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    expected.push_back(
        tensor ? BufferType::get(getStorageType(tensor.getElementType()))
               : type);
  }
  if (isExternal() || !llvm::equal(expected, getArgumentTypes()))
    return emitOpError("needs a body, and for its signature the arguments (")
           << expected << "), found (" << getArgumentTypes() << ")";
  return verifyArguments(*this);
}

template <typename OpTy>
static LogicalResult verifyAxisOfArgument(OpTy op) {
  auto argument = dyn_cast<BlockArgument>(op.getArgument());
  auto program = argument
                     ? dyn_cast<ProgramOp>(argument.getOwner()->getParentOp())
                     : ProgramOp();
  if (!program)
    return op.emitOpError("needs an argument of a 'kernel.program'");
  Type type = program.getSignature().getInput(argument.getArgNumber());
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return op.emitOpError("needs a tensor in the program's signature, found ")
           << type;
  if (op.getAxis() >= tensor.getShape().size())
    return op.emitOpError("needs an axis of ")
           << tensor << ", found " << op.getAxis();
  return success();
}

LogicalResult DimOp::verify() { return verifyAxisOfArgument(*this); }

LogicalResult StrideOp::verify() { return verifyAxisOfArgument(*this); }

LogicalResult ResultOp::verify() {
  auto program = dyn_cast<ProgramOp>((*this)->getParentOp());
  if (!program || getPosition() >= program.getSignature().getNumResults())
    return emitOpError("must name a result of the program that it stands in");
  auto tensor = dyn_cast<RankedTensorType>(
      program.getSignature().getResult(getPosition()));
  if (!tensor || getSizes().size() != tensor.getShape().size() ||
      getStrides().size() != getSizes().size())
    return emitOpError("needs a size and a stride for each axis of ")
           << program.getSignature().getResult(getPosition());
  return success();
}

LogicalResult MapTensorOp::verify() {
  constexpr size_t kMostAxes = 5;
  size_t axes = getSizes().size(), spatial = getSteps().size();
  Type element = getBuffer().getType().getElementType();
  if (axes > kMostAxes || getStrides().size() + 1 != axes ||
      getBox().size() != (spatial ? 2 : axes) ||
      (getByteSize(element) > 2 && !element.isF32()))
    return emitOpError(
        "needs elements of 8 or 16 bits or f32, 1 to 5 sizes, a box of "
        "as many extents, and one stride less");
  if (getLower().size() != spatial || getUpper().size() != spatial ||
      (spatial && spatial + 2 != axes))
    return emitOpError("needs a step and two corners for each axis but the "
                       "first and the last, or for none");
  return success();
}

static SmallVector<Type> getOperandTypes(FuncOp callee) {
  SmallVector<Type> types(callee.getArgumentTypes());
  for (int64_t row = 1; row < countTableRows(callee); ++row)
    llvm::append_range(types, callee.getArgumentTypes());
  return types;
}

static SmallVector<Type> getOperandTypes(EntryOp callee) {
  return llvm::map_to_vector(listLaunchOperands(callee), [&](auto operand) {
    return operand.argument ? callee.getArgumentTypes()[*operand.argument]
                            : IndexType::get(callee.getContext());
  });
}

template <typename Callee, typename OpTy>
static LogicalResult verifyCallee(OpTy op, SymbolTableCollection &symbols) {
  auto callee = symbols.lookupNearestSymbolFrom<Callee>(op, op.getCalleeAttr());
  if (!callee)
    return op.emitOpError("must name a '")
           << Callee::getOperationName() << "', found " << op.getCalleeAttr();
  SmallVector<Type> expected = getOperandTypes(callee);
  if (!llvm::equal(op.getArguments().getTypes(), expected))
    return op.emitOpError("must pass (")
           << expected << "), found (" << op.getArguments().getTypes() << ")";
  return success();
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyCallee<FuncOp>(*this, symbols);
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyCallee<EntryOp>(*this, symbols);
}

} // namespace frit::kernel
