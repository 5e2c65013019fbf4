// Registers the control dialect, and verifies its ops.

#include "dialects/control/ControlOps.h"

#include "dialects/common/Inlining.h"
#include "dialects/common/Syntax.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

#include "dialects/control/ControlDialect.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/control/ControlOps.cpp.inc"

namespace frit::control {

void ControlDialect::initialize() {
  addInterfaces<AlwaysInline>();
  addOperations<
#define GET_OP_LIST
#include "dialects/control/ControlOps.cpp.inc"
      >();
}

ParseResult FuncOp::parse(OpAsmParser &parser, OperationState &state) {
  return parseFunction<FuncOp>(parser, state);
}

void FuncOp::print(OpAsmPrinter &printer) { printFunction(printer, *this); }

static LogicalResult verifyYield(Operation *op, TypeRange types) {
  Block &body = op->getRegion(0).front();
  auto yield = body.empty() ? YieldOp() : dyn_cast<YieldOp>(body.back());
  if (!yield || yield.getOperandTypes() != types)
    return op->emitOpError("must end by yielding (") << types << ")";
  return success();
}

LogicalResult FuncOp::verify() { return verifyYield(*this, getResultTypes()); }

LogicalResult RehearseOp::verify() {
  if (getBody()->getNumArguments() != 0)
    return emitOpError("must have a body without arguments");
  return verifyYield(*this, getResultTypes());
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  Operation *callee = symbols.lookupNearestSymbolFrom(*this, getCalleeAttr());
  FunctionType type;
  if (auto function = dyn_cast_if_present<func::FuncOp>(callee))
    type = function.getFunctionType();
  else if (auto program = dyn_cast_if_present<kernel::ProgramOp>(callee))
    type = program.getSignature();
  else
    return emitOpError("must name a 'func.func' or a 'kernel.program', found ")
           << getCalleeAttr();
  if (type !=
      FunctionType::get(getContext(), getOperandTypes(), getResultTypes()))
    return emitOpError("must have the type of its callee, ") << type;
  if (getCopy() &&
      (type.getNumInputs() != 1 || type.getInputs() != type.getResults()))
    return emitOpError("can copy only one tensor, found ") << type;
  return success();
}

LogicalResult FetchOp::verify() {
  Builder builder(getContext());
  Type type = getSource().getType();
  if (type != RankedTensorType::get({}, builder.getI1Type()) &&
      type != kernel::BufferType::get(builder.getI8Type()))
    return emitOpError("needs a 'tensor<i1>' or its buffer, found ") << type;
  return success();
}

} // namespace frit::control
