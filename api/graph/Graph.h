// The builder behind the graphs of the C, C++ and Python APIs.
//
// An op arrives as a name and a list of operands. Its rule reads those through
// a `Request`, and creates IR, which is verified at once. So an error has the
// place of the caller, and leaves the graph as it was.

#ifndef FRIT_API_GRAPH_GRAPH_H
#define FRIT_API_GRAPH_GRAPH_H

#include "api/compiler/Compiler.h"
#include "api/include/frit.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

namespace frit::graph {

using namespace mlir;
using Sizes = SmallVector<OpFoldResult>;

/// The type of a scalar or an element, with the sign that the IR leaves out.
struct DType {
  Type type;
  bool isUnsigned = false;

  bool operator==(const DType &) const = default;
  /// "f32", "u8", "i1", "index".
  const char *getName() const;
};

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

/// A scan whose step is being written.
struct OpenScan {
  Nodes inputs, initial;
  int64_t axis;
  bool reverse;
  /// The body of a draft of the scan, which has no results yet.
  Block *step;
  /// The nodes from this one on end with the step.
  size_t firstNode;
};

class Graph {
public:
  Graph();

  /// The results last until the next call.
  FailureOr<ArrayRef<FritNode>> add(const FritOp &op);
  /// Null if the node is not of this graph, or was part of a scan's step.
  const Node *find(FritNode node) const;
  /// The MLIR of a function that returns `results`.
  FailureOr<std::string> print(ArrayRef<FritNode> results);

  std::string takeDiagnostics() { return compiler.takeDiagnostics(); }

private:
  friend class Request;

  Compiler compiler;
  OwningOpRef<func::FuncOp> function;
  /// The upper half of each FritNode.
  uint64_t serial;
  std::vector<Node> nodes;
  std::vector<OpenScan> scans;
  SmallVector<FritNode> latest;
};

/// One op that is being added. After an error the readers give placeholders, so
/// a rule reads all its operands, and then asks whether it may go on.
class Request {
public:
  Request(Graph &graph, const FritOp &op, Location loc, Block *block);

  explicit operator bool() const { return !failed; }
  InFlightDiagnostic refuse();
  /// For an error that has been reported already.
  void fail() { failed = true; }

  /// The operands with this key; those with no key for "".
  SmallVector<const FritOperand *> takeAll(StringRef key = "");
  /// Null if there is none. For "", the next.
  const FritOperand *take(StringRef key = "");
  /// Refuses the operands that no rule has taken.
  void finish();

  Node getNode(const FritOperand &operand);
  Node getTensor(const FritOperand *operand, StringRef what = "a tensor");
  int64_t getInteger(const FritOperand &operand);
  OpFoldResult getSize(const FritOperand &operand, int64_t least);

  Node tensor() { return getTensor(take()); }
  Nodes tensors(StringRef key = "");
  /// With no `fallback`, the operand is required.
  int64_t integer(StringRef key, std::optional<int64_t> fallback = {});
  bool flag(StringRef key) { return integer(key, 0) != 0; }
  StringRef string(StringRef key);
  DType dtype(DType fallback = {});
  /// A negative axis counts from the end.
  int64_t axis(int64_t rank, std::optional<int64_t> fallback = {});
  SmallVector<int64_t> axes(int64_t rank, StringRef key = "axes");
  Sizes sizes(StringRef key, int64_t least = 0);

  template <typename OpTy, typename... Args>
  OpTy create(Args &&...args) {
    auto op = OpTy::create(b, std::forward<Args>(args)...);
    verify(op);
    return op;
  }
  void verify(Operation *op);

  Sizes getSizes(Node x);
  /// The shape that all of `shapes` broadcast to.
  Sizes broadcast(ArrayRef<Sizes> shapes);
  Node expand(Node x, ArrayRef<OpFoldResult> sizes);
  /// A number or a scalar node, as a scalar of type `dtype`.
  Value getScalar(const FritOperand &operand, DType dtype);
  Node cast(Node x, DType dtype);

  Node addArgument(Type type, bool isUnsigned, NamedAttrList attributes);
  void openScan(OpenScan scan);

  StringRef name;
  ImplicitLocOpBuilder b;
  /// For "yield": the scan that it ends.
  std::optional<OpenScan> closing;

private:
  int64_t getAxis(int64_t given, int64_t rank);

  Graph &graph;
  SmallVector<const FritOperand *> left;
  bool failed = false;
};

/// Each applies the request if its name is one of theirs.
std::optional<Nodes> addElementwise(Request &request);
std::optional<Nodes> addFused(Request &request);
std::optional<Nodes> addOther(Request &request);

} // namespace frit::graph

#endif // FRIT_API_GRAPH_GRAPH_H
