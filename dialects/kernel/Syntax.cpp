// Parsers and printers of the kernel dialect.

#include "dialects/kernel/Syntax.h"

#include "dialects/common/Syntax.h"
#include "dialects/kernel/KernelOps.h"

#include "mlir/IR/DialectImplementation.h"

using namespace mlir;

namespace frit::kernel {

using Operands = SmallVector<OpAsmParser::UnresolvedOperand>;

Type BufferType::parse(AsmParser &parser) {
  Type element;
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseLess() || parser.parseType(element))
    return {};
  if (!element.isIntOrFloat() || element.getIntOrFloatBitWidth() % 8 != 0) {
    parser.emitError(loc, "expected elements of whole bytes, found ")
        << element;
    return {};
  }
  bool shared = succeeded(parser.parseOptionalComma());
  if ((shared && parser.parseKeyword("shared")) || parser.parseGreater())
    return {};
  return BufferType::get(element, shared);
}

void BufferType::print(AsmPrinter &printer) const {
  printer << '<' << getElementType() << (getShared() ? ", shared>" : ">");
}

ParseResult
parseExpressions(OpAsmParser &parser, AffineMapAttr &map,
                 SmallVectorImpl<OpAsmParser::UnresolvedOperand> &operands) {
  NamedAttrList unused;
  Attribute parsed;
  if (parser.parseAffineMapOfSSAIds(operands, parsed, "map", unused))
    return failure();
  map = cast<AffineMapAttr>(parsed);
  return success();
}

void printExpressions(OpAsmPrinter &printer, Operation *, AffineMapAttr map,
                      ValueRange operands) {
  printer << '[';
  printer.printAffineMapOfSSAIds(map, operands);
  printer << ']';
}

//===----------------------------------------------------------------------===//
// Ops over ranges: `(%i < 4, %j < symbol(%n)) -> f32 { ... }`
//===----------------------------------------------------------------------===//

static ParseResult parseRanges(OpAsmParser &parser, OperationState &state,
                               bool hasResult) {
  SmallVector<OpAsmParser::Argument> ranges;
  SmallVector<AffineExpr> extents;
  Operands symbols;
  Type indexType = parser.getBuilder().getIndexType();
  auto parseRange = [&]() -> ParseResult {
    Operands dims, own;
    AffineExpr extent;
    if (parser.parseArgument(ranges.emplace_back()) || parser.parseLess())
      return failure();
    ranges.back().type = indexType;
    SMLoc loc = parser.getCurrentLocation();
    if (parser.parseAffineExprOfSSAIds(dims, own, extent))
      return failure();
    if (!dims.empty())
      return parser.emitError(loc, "expected an extent made of symbols alone");
    extents.push_back(extent.shiftSymbols(own.size(), symbols.size()));
    symbols.append(own);
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseRange) ||
      parser.resolveOperands(symbols, indexType, state.operands) ||
      (hasResult && parser.parseArrowTypeList(state.types)))
    return failure();
  state.addAttribute(
      "map", AffineMapAttr::get(AffineMap::get(0, symbols.size(), extents,
                                               parser.getContext())));
  Region *body = state.addRegion();
  if (parser.parseRegion(*body, ranges))
    return failure();
  if (body->empty())
    body->emplaceBlock();
  return parser.parseOptionalAttrDict(state.attributes);
}

template <typename OpTy>
static void
printRanges(OpAsmPrinter &printer, OpTy op,
            ArrayRef<StringRef> elided = OpTy::getAttributeNames()) {
  printer << " (";
  llvm::interleaveComma(op.getBody()->getArguments(), printer,
                        [&](BlockArgument range) {
                          printer << range << " < ";
                          printer.printAffineExprOfSSAIds(
                              op.getMap().getResult(range.getArgNumber()), {},
                              op.getMapOperands());
                        });
  printer << ')';
  printer.printOptionalArrowTypeList(op->getResultTypes());
  printer << ' ';
  printer.printRegion(op.getRegion(), /*printEntryBlockArgs=*/false);
  printer.printOptionalAttrDict(op->getAttrs(), elided);
}

ParseResult ParallelOp::parse(OpAsmParser &parser, OperationState &state) {
  return parseRanges(parser, state, /*hasResult=*/false);
}

void ParallelOp::print(OpAsmPrinter &printer) { printRanges(printer, *this); }

ParseResult ScanOp::parse(OpAsmParser &parser, OperationState &state) {
  return parseRanges(parser, state, /*hasResult=*/false);
}

void ScanOp::print(OpAsmPrinter &printer) { printRanges(printer, *this); }

ParseResult SortOp::parse(OpAsmParser &parser, OperationState &state) {
  return parseRanges(parser, state, /*hasResult=*/false);
}

void SortOp::print(OpAsmPrinter &printer) {
  printRanges(printer, *this, {getMapAttrName()});
}

ParseResult StateOp::parse(OpAsmParser &parser, OperationState &state) {
  return parseRanges(parser, state, /*hasResult=*/true);
}

void StateOp::print(OpAsmPrinter &printer) { printRanges(printer, *this); }

ParseResult ContractOp::parse(OpAsmParser &parser, OperationState &state) {
  return parseRanges(parser, state, /*hasResult=*/true);
}

void ContractOp::print(OpAsmPrinter &printer) { printRanges(printer, *this); }

ParseResult ReduceOp::parse(OpAsmParser &parser, OperationState &state) {
  StringRef word;
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseKeyword(&word))
    return failure();
  std::optional<Combiner> combiner = symbolizeCombiner(word);
  if (!combiner)
    return parser.emitError(loc, "expected a combiner, found '") << word << "'";
  state.addAttribute(getCombinerAttrName(state.name),
                     CombinerAttr::get(parser.getContext(), *combiner));
  return parseRanges(parser, state, /*hasResult=*/true);
}

void ReduceOp::print(OpAsmPrinter &printer) {
  printer << ' ' << stringifyCombiner(getCombiner());
  printRanges(printer, *this);
}

//===----------------------------------------------------------------------===//
// Ops that look like functions
//===----------------------------------------------------------------------===//

ParseResult FuncOp::parse(OpAsmParser &parser, OperationState &state) {
  return parseFunction<FuncOp>(parser, state);
}

void FuncOp::print(OpAsmPrinter &printer) { printFunction(printer, *this); }

ParseResult EntryOp::parse(OpAsmParser &parser, OperationState &state) {
  return parseFunction<EntryOp>(parser, state);
}

void EntryOp::print(OpAsmPrinter &printer) { printFunction(printer, *this); }

ParseResult ProgramOp::parse(OpAsmParser &parser, OperationState &state) {
  return parseFunction<ProgramOp>(parser, state);
}

void ProgramOp::print(OpAsmPrinter &printer) { printFunction(printer, *this); }

} // namespace frit::kernel
