// The parts of the kernel dialect's syntax that ODS cannot declare.

#ifndef FRIT_DIALECTS_KERNEL_SYNTAX_H
#define FRIT_DIALECTS_KERNEL_SYNTAX_H

#include "mlir/IR/OpImplementation.h"

namespace frit::kernel {

/// `[%i * 8 + %j, symbol(%n)]`
mlir::ParseResult parseExpressions(
    mlir::OpAsmParser &parser, mlir::AffineMapAttr &map,
    llvm::SmallVectorImpl<mlir::OpAsmParser::UnresolvedOperand> &operands);
void printExpressions(mlir::OpAsmPrinter &printer, mlir::Operation *op,
                      mlir::AffineMapAttr map, mlir::ValueRange operands);

} // namespace frit::kernel

#endif // FRIT_DIALECTS_KERNEL_SYNTAX_H
