// Reads the operands of one op of a graph, and creates its IR.

#ifndef FRIT_API_GRAPH_REQUEST_H
#define FRIT_API_GRAPH_REQUEST_H

#include "api/graph/Graph.h"

namespace frit::graph {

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
  SmallVector<OpFoldResult> sizes(StringRef key, int64_t least = 0);

  template <typename OpTy, typename... Args>
  OpTy create(Args &&...args) {
    auto op = OpTy::create(b, std::forward<Args>(args)...);
    verify(op);
    return op;
  }
  void verify(Operation *op);

  Tensor read(Node x) { return b(x.value, x.isUnsigned); }
  /// Emits `x`, and verifies the ops that the builder has made for it.
  Node emit(const Tensor &x);

  /// The shape that all of `shapes` broadcast to.
  Sizes broadcast(ArrayRef<Sizes> shapes);
  /// Expands the tensors among `nodes` to one shape, to which `least`
  /// broadcasts too, and returns them.
  SmallVector<Value> broadcastTensors(ArrayRef<Node> nodes, Sizes least = {});
  /// A number or a scalar node, as a scalar of type `dtype`.
  Value getScalar(const FritOperand &operand, DType dtype);
  Node cast(Node x, DType dtype);

  func::FuncOp getFunction() { return *graph.function; }
  Node addArgument(Type type, bool isUnsigned, NamedAttrList attributes);
  DictionaryAttr &getInputAttributes(BlockArgument input) {
    return graph.inputs[input.getArgNumber()];
  }
  /// Gives the op's one result `attributes`, for when it is returned.
  void declareOutput(NamedAttrList attributes);
  /// Later ops go into the body of a draft of `op`, until "yield" calls
  /// `close`. Returns the body's arguments, which have the signs of `like`.
  Nodes openBody(StringRef op, ArrayRef<Node> like, TypeRange types,
                 decltype(OpenBody::close) close);

  StringRef name;
  Expansion b;
  /// For "yield": the body that it ends.
  std::optional<OpenBody> closing;

private:
  int64_t getAxis(int64_t given, int64_t rank);

  Graph &graph;
  SmallVector<const FritOperand *> left;
  /// The op after which `emit` has to verify; null for the start of the block.
  Operation *verified;
  bool failed = false;
};

} // namespace frit::graph

#endif // FRIT_API_GRAPH_REQUEST_H
