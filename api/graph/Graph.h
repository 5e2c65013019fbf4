// The builder behind the graphs of the C, C++ and Python APIs.
//
// An op arrives as a name and a list of operands. Its rule reads those through
// a `Request`, and creates IR, which is verified at once. So an error has the
// place of the caller, and leaves the graph as it was.

#ifndef FRIT_API_GRAPH_GRAPH_H
#define FRIT_API_GRAPH_GRAPH_H

#include "api/compiler/Compiler.h"
#include "api/include/frit.h"
#include "dialects/builder/Tensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"

namespace frit::graph {

using namespace builder;
using namespace mlir;

/// A tensor or a scalar.
struct Node {
  Value value;
  bool isUnsigned = false;

  DType getDType() const { return {getElementTypeOrSelf(value), isUnsigned}; }
  bool isTensor() const { return isa<RankedTensorType>(value.getType()); }
  ArrayRef<int64_t> getShape() const {
    return isTensor() ? cast<RankedTensorType>(value.getType()).getShape()
                      : ArrayRef<int64_t>();
  }
  int64_t getRank() const { return std::ssize(getShape()); }
  /// Another value with the same sign.
  Node with(Value other) const { return {other, isUnsigned}; }
};
using Nodes = SmallVector<Node, 2>;

class Request;

/// The body of a map, a scan or a derivative, until "yield" ends it.
struct OpenBody {
  /// It belongs to a draft of the op, which has no results.
  Block *block;
  /// Creates the op, given the block and what it yields.
  std::function<Nodes(Request &, Block &, Nodes)> close;
  /// No earlier node is in the block.
  size_t firstNode;
};

class Graph {
public:
  Graph();

  /// The results last until the next call.
  FailureOr<ArrayRef<FritNode>> add(const FritOp &op);
  /// Null if the node is not of this graph, or was in a body that has ended.
  const Node *find(FritNode node) const;
  /// The MLIR of a function that returns `results`.
  FailureOr<std::string> print(ArrayRef<FritNode> results);

  std::string takeDiagnostics() { return compiler.takeDiagnostics(); }

private:
  friend class Request;

  void hoistSizes(Block &block, Operation *last, ArrayRef<Node> results,
                  size_t depth);

  Compiler compiler;
  /// It gets its signature only in print, as each change to that is a copy.
  OwningOpRef<func::FuncOp> function;
  /// The attributes of each argument.
  SmallVector<DictionaryAttr> inputs;
  /// The upper half of each FritNode.
  uint64_t serial;
  std::vector<Node> nodes;
  /// What "output" has declared of a node, by its position in `nodes`.
  DenseMap<size_t, DictionaryAttr> outputs;
  /// From the outermost to the innermost.
  std::vector<OpenBody> bodies;
  SmallVector<FritNode> latest;
};

} // namespace frit::graph

#endif // FRIT_API_GRAPH_GRAPH_H
