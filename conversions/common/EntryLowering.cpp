// From entries to LLVM functions.
//
// Upstream's patterns convert all but the kernel dialect's ops.

#include "conversions/common/EntryLowering.h"

#include "dialects/kernel/DeviceModule.h"
#include "dialects/kernel/Tables.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace frit;

SharedLayout::SharedLayout(kernel::EntryOp entry) {
  for (auto buffer : entry.getRegion().getOps<kernel::SharedOp>()) {
    bytes = llvm::alignTo(bytes,
                          buffer.getSwizzled() ? kernel::kSwizzleAlignment : 1);
    buffers.emplace_back(buffer, bytes);
    int64_t element = kernel::getByteSize(buffer.getType().getElementType());
    bytes += llvm::alignTo(buffer.getSize() * element, kSharedAlignment);
  }
}

void frit::describeBuffer(LLVM::LLVMFuncOp function, unsigned index,
                          bool written) {
  auto unit = UnitAttr::get(function.getContext());
  function.setArgAttr(index, LLVM::LLVMDialect::getNoAliasAttrName(), unit);
  if (!written)
    function.setArgAttr(index, LLVM::LLVMDialect::getReadonlyAttrName(), unit);
}

Value frit::getElementPointer(OpBuilder &builder, Location loc, Type element,
                              Value base, Value address) {
  return LLVM::GEPOp::create(builder, loc, base.getType(), element, base,
                             ValueRange{address});
}

/// The row is the last whose first block is not past `block`.
TableRow frit::findTableRow(OpBuilder &builder, kernel::EntryOp entry,
                            Value slots, Value block) {
  int64_t rows = kernel::countTableRows(entry);
  if (rows == 0)
    return {slots, block};
  Location loc = entry.getLoc();
  Type slot = builder.getI64Type(), word = builder.getI32Type();
  auto constant = [&](int64_t value) -> Value {
    return LLVM::ConstantOp::create(builder, loc, word, value);
  };
  auto getFirstBlock = [&](Value row) -> Value {
    return LLVM::LoadOp::create(
        builder, loc, word, getElementPointer(builder, loc, slot, slots, row));
  };
  Value row = constant(0);
  for (int64_t left = rows; left > 1; left -= left / 2) {
    Value middle = LLVM::AddOp::create(builder, loc, row, constant(left / 2));
    Value isReached = LLVM::ICmpOp::create(
        builder, loc, LLVM::ICmpPredicate::ule, getFirstBlock(middle), block);
    row = LLVM::SelectOp::create(builder, loc, isReached, middle, row);
  }
  int64_t width = entry.getNumArguments() -
                  llvm::count_if(entry.getArgumentTypes(),
                                 llvm::IsaPred<kernel::TensorMapType>);
  Value offset = LLVM::MulOp::create(builder, loc, row, constant(width));
  offset = LLVM::AddOp::create(builder, loc, offset, constant(rows));
  return {getElementPointer(builder, loc, slot, slots, offset),
          LLVM::SubOp::create(builder, loc, block, getFirstBlock(row)), row};
}

static bool isIdentifier(StringRef name) {
  return !name.empty() && name != "_" && !llvm::isDigit(name.front()) &&
         llvm::all_of(name,
                      [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

/// Whether LLVM would make `op` a call to the C library.
static bool needsLibrary(Operation *op) {
  if (!isa<math::MathDialect>(op->getDialect()))
    return isa<arith::RemFOp>(op);
  if (auto flags = dyn_cast<arith::ArithFastMathInterface>(op);
      isa<math::Exp2Op, math::Log2Op, math::RsqrtOp>(op))
    return flags.getFastMathFlagsAttr().getValue() != arith::FastMathFlags::afn;
  return !isa<math::AbsFOp, math::SqrtOp, math::FmaOp, math::FloorOp,
              math::CeilOp, math::RoundEvenOp, math::AbsIOp, math::CtPopOp,
              math::CountLeadingZerosOp, math::CountTrailingZerosOp>(op);
}

static LogicalResult checkEntry(kernel::EntryOp entry, const Target &target,
                                const SharedLayout &shared) {
  if (!isIdentifier(entry.getName()))
    return entry.emitError() << "expected a kernel's name to be a C "
                             << "identifier, found '" << entry.getName() << "'";
  if (static_cast<int64_t>(entry.getThreads()) > target.maxThreads)
    return entry.emitError()
           << "the kernel has " << entry.getThreads()
           << " threads, but the target allows " << target.maxThreads;
  if (shared.bytes > target.scratchBytes)
    return entry.emitError() << "the kernel needs " << shared.bytes
                             << " bytes of shared memory, but the target has "
                             << target.scratchBytes;
  WalkResult result = entry.walk([&](Operation *op) -> WalkResult {
    if (op->hasTrait<kernel::NeedsWarpgroups>() && !target.warpgroups)
      return op->emitOpError("needs a target with warpgroups, found '")
             << target.str() << "'";
    if (needsLibrary(op))
      return op->emitOpError("has no instruction; run --expand-math first");
    return success();
  });
  return failure(result.wasInterrupted());
}

/// The scalar of `type` in the low bits of a 64-bit slot.
static Value unpackSlot(OpBuilder &builder, Value slot, Type type) {
  Location loc = slot.getLoc();
  Type bits = builder.getIntegerType(type.getIntOrFloatBitWidth());
  if (bits != slot.getType())
    slot = LLVM::TruncOp::create(builder, loc, bits, slot);
  if (bits != type)
    slot = LLVM::BitcastOp::create(builder, loc, type, slot);
  return slot;
}

EntryLowering::EntryLowering(MLIRContext *context) : converter(context) {}

void EntryLowering::moveBody(kernel::EntryOp entry, const SharedLayout &shared,
                             ModuleOp device) {
  Block &body = entry.getRegion().front();
  SmallVector<Value> inputs(body.getArguments());
  for (auto [buffer, offset] : shared.buffers)
    inputs.push_back(buffer);

  auto builder = OpBuilder::atBlockEnd(device.getBody());
  SmallVector<Value> parameters = createFunction(builder, entry, shared);
  for (auto [input, value] : llvm::zip_equal(inputs, parameters)) {
    Type type = input.getType();
    if (type.isIntOrIndexOrFloat())
      value = unpackSlot(builder, value, converter.convertType(type));
    if (value.getType() != type)
      value = UnrealizedConversionCastOp::create(builder, entry.getLoc(), type,
                                                 value)
                  .getResult(0);
    input.replaceAllUsesWith(value);
  }
  for (auto [buffer, offset] : shared.buffers)
    buffer->erase();

  Block *block = builder.getInsertionBlock();
  block->getOperations().splice(block->end(), body.getOperations());
  LLVM::ReturnOp::create(builder, entry.getLoc(), ValueRange{});
  body.erase();
  entry.setPrivate();
  entry.setScratchBytes(shared.bytes);
}

LogicalResult EntryLowering::convert(ModuleOp device) {
  MLIRContext *context = device.getContext();
  RewritePatternSet patterns(context);
  populatePatterns(patterns);
  populateSCFToControlFlowConversionPatterns(patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns);

  ConversionTarget target(*context);
  target.addLegalDialect("builtin", "llvm", "nvvm");
  // Folding is left to LLVM, whose folds keep every bit.
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  if (failed(applyFullConversion(device, target, std::move(patterns), config)))
    return failure();

  SmallVector<UnrealizedConversionCastOp> casts, remaining;
  device.walk([&](UnrealizedConversionCastOp op) { casts.push_back(op); });
  reconcileUnrealizedCasts(casts, &remaining);
  if (remaining.empty())
    return success();
  return remaining.front().emitError()
         << "cannot convert " << remaining.front().getOperandTypes() << " to "
         << remaining.front().getResultTypes() << " on this target";
}

LogicalResult EntryLowering::run(ModuleOp module, Target::Kind kind) {
  FailureOr<Target> target = Target::lookUp(module);
  if (failed(target))
    return failure();
  if (target->kind != kind)
    return module.emitError()
           << "expected a " << (kind == Target::Cpu ? "cpu" : "cuda")
           << " target, found '" << target->str() << "'";

  ModuleOp device = kernel::createDeviceModule(module);
  for (auto entry : module.getOps<kernel::EntryOp>()) {
    if (entry.isExternal())
      return entry.emitError("expected the kernel to have a body");
    SharedLayout shared(entry);
    if (failed(checkEntry(entry, *target, shared)))
      return failure();
    moveBody(entry, shared, device);
  }
  return convert(device);
}
