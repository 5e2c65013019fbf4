// The parts of custom syntax that several dialects share.

#ifndef FRIT_DIALECTS_COMMON_SYNTAX_H
#define FRIT_DIALECTS_COMMON_SYNTAX_H

#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/FunctionImplementation.h"

namespace frit {

using OptionalOperand = std::optional<mlir::OpAsmParser::UnresolvedOperand>;

/// `%n` or `8`: a size that is an operand or a constant.
mlir::ParseResult parseSize(mlir::OpAsmParser &parser, OptionalOperand &operand,
                            mlir::IntegerAttr &constant);
void printSize(mlir::OpAsmPrinter &printer, mlir::Operation *op,
               mlir::Value operand, mlir::IntegerAttr constant);

/// ` (%a = %x, %b = %y)`, as `OpAsmParser::parseAssignmentList` reads it.
void printAssignments(mlir::OpAsmPrinter &printer, mlir::ValueRange arguments,
                      mlir::ValueRange operands);

/// The syntax of `func.func`, for another op with `FunctionOpInterface`.
template <typename OpTy>
mlir::ParseResult parseFunction(mlir::OpAsmParser &parser,
                                mlir::OperationState &state) {
  auto buildType =
      [](mlir::Builder &builder, llvm::ArrayRef<mlir::Type> arguments,
         llvm::ArrayRef<mlir::Type> results,
         mlir::function_interface_impl::VariadicFlag,
         std::string &) { return builder.getFunctionType(arguments, results); };
  return mlir::function_interface_impl::parseFunctionOp(
      parser, state, /*allowVariadic=*/false,
      OpTy::getFunctionTypeAttrName(state.name), buildType,
      OpTy::getArgAttrsAttrName(state.name),
      OpTy::getResAttrsAttrName(state.name));
}

template <typename OpTy>
void printFunction(mlir::OpAsmPrinter &printer, OpTy op) {
  mlir::function_interface_impl::printFunctionOp(
      printer, op, /*isVariadic=*/false, op.getFunctionTypeAttrName(),
      op.getArgAttrsAttrName(), op.getResAttrsAttrName());
}

} // namespace frit

#endif // FRIT_DIALECTS_COMMON_SYNTAX_H
