// The parts of custom syntax that several dialects share.

#include "dialects/common/Syntax.h"

using namespace mlir;

namespace frit {

ParseResult parseSize(OpAsmParser &parser, OptionalOperand &operand,
                      IntegerAttr &constant) {
  OpAsmParser::UnresolvedOperand value;
  if (OptionalParseResult parsed = parser.parseOptionalOperand(value);
      parsed.has_value()) {
    operand = value;
    return *parsed;
  }
  int64_t integer = 0;
  if (parser.parseInteger(integer))
    return failure();
  constant = parser.getBuilder().getI64IntegerAttr(integer);
  return success();
}

void printSize(OpAsmPrinter &printer, Operation * /*op*/, Value operand,
               IntegerAttr constant) {
  if (operand)
    printer << operand;
  else
    printer << constant.getInt();
}

void printAssignments(OpAsmPrinter &printer, ValueRange arguments,
                      ValueRange operands) {
  printer << " (";
  llvm::interleaveComma(
      llvm::zip_equal(arguments, operands), printer, [&](auto pair) {
        printer << std::get<0>(pair) << " = " << std::get<1>(pair);
      });
  printer << ')';
}

} // namespace frit
