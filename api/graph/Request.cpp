// Holds each operand of an op to what its rule asks for.

#include "api/graph/Request.h"

#include "dialects/common/Verify.h"
#include "dialects/kernel/Signature.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Verifier.h"

namespace frit::graph {

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

Request::Request(Graph &graph, const FritOp &op, Location loc, Block *block)
    : name(op.name), b(loc, loc.getContext()), graph(graph),
      left(llvm::make_pointer_range(ArrayRef(op.operands, op.numOperands))),
      verified(block->empty() ? nullptr : &block->back()) {
  b.setInsertionPointToEnd(block);
  if (StringRef label = string("label"); !label.empty())
    b.setLoc(NameLoc::get(b.getStringAttr(label), loc));
}

InFlightDiagnostic Request::refuse() {
  InFlightDiagnostic error = emitError(b.getLoc()) << name << ": ";
  if (std::exchange(failed, true))
    error.abandon();
  return error;
}

void Request::verify(Operation *op) {
  failed = failed || mlir::failed(mlir::verify(op));
}

Node Request::emit(const Tensor &x) {
  Node node{x.get(), x.getDType().isUnsigned};
  Block *block = b.getBlock();
  auto first = verified ? std::next(verified->getIterator()) : block->begin();
  for (Operation &op : llvm::make_range(first, block->end())) {
    verify(&op);
    verified = &op;
  }
  return node;
}

/// How a message calls an operand.
static std::string describe(StringRef key) {
  return key.empty() ? "an operand" : ("'" + key + "'").str();
}

const FritOperand *Request::take(StringRef key) {
  auto *found = llvm::find_if(left, [&](const FritOperand *each) {
    return StringRef(each->key) == key;
  });
  if (found == left.end())
    return nullptr;
  const FritOperand *operand = *found;
  left.erase(found);
  return operand;
}

SmallVector<const FritOperand *> Request::takeAll(StringRef key) {
  SmallVector<const FritOperand *> all;
  while (const FritOperand *next = take(key))
    all.push_back(next);
  return all;
}

void Request::finish() {
  if (!left.empty())
    refuse() << "found " << describe(left.front()->key) << " too many";
}

Node Request::getNode(const FritOperand &operand) {
  if (operand.kind != FRIT_OPERAND_NODE)
    refuse() << "expected " << describe(operand.key) << " to be a node";
  else if (const Node *node = graph.find(operand.node))
    return *node;
  else
    refuse() << "found a node of another graph, or of a finished step or body";
  return getTensor(nullptr);
}

Node Request::getTensor(const FritOperand *operand, StringRef what) {
  if (operand && operand->kind == FRIT_OPERAND_NODE)
    if (Node node = getNode(*operand); node.isTensor())
      return node;
  refuse() << "expected " << what << ", found "
           << (operand ? "a scalar" : "none");
  return {tensor::EmptyOp::create(b, ArrayRef<int64_t>(), b.getF32Type())};
}

Nodes Request::tensors(StringRef key) {
  Nodes all;
  for (const FritOperand *operand : takeAll(key))
    all.push_back(getTensor(operand));
  return all;
}

int64_t Request::getInteger(const FritOperand &operand) {
  if (operand.kind != FRIT_OPERAND_INTEGER)
    refuse() << "expected " << describe(operand.key) << " to be an integer";
  else if (operand.integer < -kMaxStaticSize ||
           operand.integer > kMaxStaticSize)
    refuse() << describe(operand.key)
             << " is out of range: " << operand.integer;
  else
    return operand.integer;
  return 0;
}

int64_t Request::integer(StringRef key, std::optional<int64_t> fallback) {
  if (const FritOperand *operand = take(key))
    return getInteger(*operand);
  if (!fallback)
    refuse() << "expected " << describe(key) << ", found none";
  return fallback.value_or(0);
}

StringRef Request::string(StringRef key) {
  const FritOperand *operand = take(key);
  if (operand && operand->kind == FRIT_OPERAND_STRING)
    return operand->string;
  if (operand)
    refuse() << "expected " << describe(key) << " to be a string";
  return "";
}

DType Request::dtype(DType fallback) {
  std::string given = string("dtype").str();
  if (given.empty() && fallback.type)
    return fallback;
  if (!llvm::is_contained(DType::kNames, given)) {
    refuse() << "expected 'dtype' to be one of " << ArrayRef(DType::kNames)
             << ", found '" << given << "'";
    return {b.getF32Type()};
  }
  bool isUnsigned = given[0] == 'u';
  if (isUnsigned)
    given[0] = 'i';
  return {parseType(given, b.getContext()), isUnsigned};
}

int64_t Request::getAxis(int64_t given, int64_t rank) {
  if (given < -rank || given >= rank)
    refuse() << "expected one of " << rank << " axes, found " << given;
  return given < 0 ? given + rank : given;
}

int64_t Request::axis(int64_t rank, std::optional<int64_t> fallback) {
  return getAxis(integer("axis", fallback), rank);
}

SmallVector<int64_t> Request::axes(int64_t rank, StringRef key) {
  SmallVector<int64_t> all;
  for (const FritOperand *operand : takeAll(key)) {
    int64_t next = getAxis(getInteger(*operand), rank);
    if (llvm::is_contained(all, next))
      refuse() << "axis " << next << " is given twice";
    all.push_back(next);
  }
  return all;
}

OpFoldResult Request::getSize(const FritOperand &operand, int64_t least) {
  OpFoldResult size;
  if (operand.kind != FRIT_OPERAND_NODE) {
    size = b.getIndexAttr(getInteger(operand));
  } else if (Node node = getNode(operand);
             !node.isTensor() && node.value.getType().isIntOrIndex()) {
    size = getAsOpFoldResult(cast(node, {b.getIndexType()}).value);
  } else {
    refuse() << "expected " << describe(operand.key)
             << " to be an integer or an integer scalar, found "
             << node.value.getType();
    return b.getIndexAttr(0);
  }
  if (int64_t known = getConstantIntValue(size).value_or(least); known < least)
    refuse() << "expected " << describe(operand.key) << " to be at least "
             << least << ", found " << known;
  return size;
}

SmallVector<OpFoldResult> Request::sizes(StringRef key, int64_t least) {
  return llvm::map_to_vector(takeAll(key), [&](const FritOperand *each) {
    return getSize(*each, least);
  });
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

static std::string describe(ArrayRef<Size> shape) {
  auto spell = [](Size size) {
    return size.isStatic() ? std::to_string(size.getStatic()) : "?";
  };
  return "[" + llvm::join(llvm::map_to_vector(shape, spell), ", ") + "]";
}

Sizes Request::broadcast(ArrayRef<Sizes> shapes) {
  Sizes result;
  for (const Sizes &shape : shapes) {
    if (std::optional<Sizes> both = builder::broadcast(result, shape))
      result = *both;
    else
      refuse() << "the shapes " << describe(result) << " and "
               << describe(shape) << " do not broadcast";
  }
  return result;
}

SmallVector<Value> Request::broadcastTensors(ArrayRef<Node> nodes,
                                             Sizes least) {
  SmallVector<Tensor> tensors;
  SmallVector<Sizes> shapes = {std::move(least)};
  for (Node x : nodes)
    if (x.isTensor())
      shapes.push_back(tensors.emplace_back(read(x)).getShape());
  Sizes shape = broadcast(shapes);
  return llvm::map_to_vector(tensors, [&](const Tensor &x) {
    return failed ? x.get() : emit(x.broadcastTo(shape)).value;
  });
}

//===----------------------------------------------------------------------===//
// Changes to the graph, which come when nothing can fail any more
//===----------------------------------------------------------------------===//

Node Request::addArgument(Type type, bool isUnsigned,
                          NamedAttrList attributes) {
  if (isUnsigned)
    attributes.set(Signature::kUnsigned, b.getUnitAttr());
  graph.inputs.push_back(attributes.getDictionary(b.getContext()));
  return {getFunction().front().addArgument(type, b.getLoc()), isUnsigned};
}

void Request::declareOutput(NamedAttrList attributes) {
  graph.outputs[graph.nodes.size()] = attributes.getDictionary(b.getContext());
}

Nodes Request::openBody(StringRef op, ArrayRef<Node> like, TypeRange types,
                        decltype(OpenBody::close) close) {
  OperationState draft(b.getLoc(), op);
  Block &block = draft.addRegion()->emplaceBlock();
  b.OpBuilder::create(draft);
  graph.bodies.push_back({&block, std::move(close), graph.nodes.size()});
  Nodes arguments;
  for (auto [x, type] : llvm::zip_equal(like, types))
    arguments.push_back(x.with(block.addArgument(type, b.getLoc())));
  return arguments;
}

} // namespace frit::graph
