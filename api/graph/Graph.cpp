// Keeps a graph's function and nodes, and hands each op to its rule.

#include "api/graph/Graph.h"

#include "api/graph/Rules.h"
#include "dialects/axis/AxisOps.h"
#include "dialects/fused/FusedOps.h"
#include "dialects/kernel/Signature.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <atomic>

namespace frit::graph {

Graph::Graph() {
  static std::atomic<uint64_t> count = 0;
  serial = ++count << 32;
  MLIRContext &context = compiler.getContext();
  context.loadDialect<axis::AxisDialect, fused::FusedDialect, pw::PwDialect,
                      view::ViewDialect, func::FuncDialect,
                      tensor::TensorDialect>();
  function = func::FuncOp::create(UnknownLoc::get(&context), "main",
                                  FunctionType::get(&context, {}, {}));
  function->addEntryBlock();
}

const Node *Graph::find(FritNode node) const {
  size_t index = node - serial;
  return index < nodes.size() && nodes[index].value ? &nodes[index] : nullptr;
}

FailureOr<ArrayRef<FritNode>> Graph::add(const FritOp &op) {
  std::optional<OpenScan> closing;
  OwningOpRef<Operation *> draft;
  if (op.name == StringRef("yield") && !scans.empty()) {
    closing = std::move(scans.back());
    scans.pop_back();
    draft = closing->step->getParentOp();
    draft->remove();
  }
  Block *block = scans.empty() ? &function->front() : scans.back().step;
  Operation *last = block->empty() ? nullptr : &block->back();
  MLIRContext *context = &compiler.getContext();
  Request request(
      *this, op,
      op.file ? FileLineColLoc::get(context, op.file, op.line, op.column)
              : Location(UnknownLoc::get(context)),
      block);
  request.closing = std::move(closing);

  std::optional<Nodes> results;
  for (auto apply : {addSource, addView, addAxis, addFused, addElementwise})
    if (!results)
      results = apply(request);
  if (!results)
    request.refuse() << "there is no such op";
  request.finish();
  if (request.closing)
    std::fill(nodes.begin() + request.closing->firstNode, nodes.end(), Node());
  if (!request) {
    while (!block->empty() && &block->back() != last)
      block->back().erase();
    return failure();
  }

  latest.clear();
  for (Node result : *results) {
    latest.push_back(serial + nodes.size());
    nodes.push_back(result);
  }
  return ArrayRef(latest);
}

FailureOr<std::string> Graph::print(ArrayRef<FritNode> results) {
  if (!scans.empty())
    return emitError(function->getLoc(), "a scan has had no 'yield'");
  IRMapping clones;
  OwningOpRef<func::FuncOp> copy = function->clone(clones);
  auto b = OpBuilder::atBlockEnd(&copy->front());
  SmallVector<Value> values;
  for (auto [index, result] : llvm::enumerate(results)) {
    const Node *node = find(result);
    if (!node || !node->isTensor())
      return emitError(copy->getLoc())
             << "expected result " << index << " to be a tensor of this graph";
    values.push_back(clones.lookup(node->value));
  }
  func::ReturnOp::create(b, copy->getLoc(), values);
  copy->setType(b.getFunctionType(copy->getArgumentTypes(),
                                  ValueRange(values).getTypes()));
  for (auto [index, result] : llvm::enumerate(results))
    if (find(result)->isUnsigned)
      copy->setResultAttr(index, Signature::kUnsigned, b.getUnitAttr());

  std::string text;
  llvm::raw_string_ostream stream(text);
  copy->print(stream, OpPrintingFlags().enableDebugInfo().useLocalScope());
  return text + "\n";
}

} // namespace frit::graph
