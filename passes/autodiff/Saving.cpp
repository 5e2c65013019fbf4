// Chooses what the forward pass saves for the backward pass.
//
// Maps and views are cheap to recompute, and the other ops are not. So every
// path from a needed value back to one of those ops must cross a saved value:
// the choice is a minimum cut, by bytes. The exception is attention, whose
// scores are recomputed, product and all.

#include "passes/autodiff/Rules.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/pw/PwOps.h"
#include "passes/analysis/SizeAnalysis.h"

#include "mlir/IR/TypeUtilities.h"

#include <deque>

using namespace mlir;

namespace frit::autodiff {

namespace {
class FlowNetwork {
public:
  static constexpr size_t kSource = 0, kSink = 1;
  static constexpr double kUnlimited = 1e60;

  size_t addNode() {
    edgesOf.emplace_back();
    return edgesOf.size() - 1;
  }

  void addEdge(size_t from, size_t to, double capacity = kUnlimited) {
    edgesOf[from].push_back(edges.size());
    edges.push_back({to, capacity});
    edgesOf[to].push_back(edges.size());
    edges.push_back({from, 0});
  }

  /// The source's side of the minimum cut that is nearest to it.
  BitVector cut();

private:
  struct Edge {
    size_t to;
    double room;
  };

  /// Edge k ^ 1 is the reverse of edge k.
  std::vector<Edge> edges;
  std::vector<SmallVector<size_t>> edgesOf{2};
};
} // namespace

BitVector FlowNetwork::cut() {
  std::vector<size_t> arrival(edgesOf.size());
  while (true) {
    BitVector reached(edgesOf.size());
    reached.set(kSource);
    for (std::deque open = {kSource}; !open.empty() && !reached[kSink];
         open.pop_front()) {
      for (size_t k : edgesOf[open.front()]) {
        if (auto [to, room] = edges[k]; room > 0 && !reached[to]) {
          reached.set(to);
          arrival[to] = k;
          open.push_back(to);
        }
      }
    }
    if (!reached[kSink])
      return reached;
    double flow = kUnlimited;
    for (size_t at = kSink; at != kSource; at = edges[arrival[at] ^ 1].to)
      flow = std::min(flow, edges[arrival[at]].room);
    for (size_t at = kSink; at != kSource; at = edges[arrival[at] ^ 1].to) {
      edges[arrival[at]].room -= flow;
      edges[arrival[at] ^ 1].room += flow;
    }
  }
}

static bool isCheap(Operation *op) {
  return isa<ViewOpInterface, pw::MapOp, pw::IotaOp>(op) ||
         op->hasTrait<OpTrait::ConstantLike>() ||
         (isMemoryEffectFree(op) &&
          llvm::none_of(op->getResultTypes(), llvm::IsaPred<TensorType>));
}

/// The tensors of each attention that have an element for each query and key.
static DenseSet<Value> findScores(ArrayRef<Operation *> ops,
                                  SizeAnalysis &sizes) {
  DenseSet<Value> scores;
  for (Operation *op : ops) {
    auto softmax = isa<pw::MapOp>(op)
                       ? matching::matchSoftmax(op->getResult(0), sizes)
                       : std::nullopt;
    if (!softmax ||
        llvm::none_of(softmax->weights.getUses(), [&](OpOperand &use) {
          return softmax->isProductUse(use);
        }))
      continue;
    IndexExpr count = sizes.countElements(softmax->weights);
    for (Values open = {softmax->weights}; !open.empty();) {
      Value value = open.pop_back_val();
      Operation *source = value.getDefiningOp();
      if (source && isa<TensorType>(value.getType()) &&
          sizes.countElements(value) == count &&
          (isCheap(source) || isa<axis::ContractOp>(source)) &&
          scores.insert(value).second && isCheap(source))
        llvm::append_range(open, source->getOperands());
    }
  }
  return scores;
}

/// The tensors that contractions read, through views. They are stored anyway.
static DenseSet<Value> findFactors(ArrayRef<Operation *> ops) {
  DenseSet<Value> factors;
  for (Operation *op : llvm::reverse(ops))
    if (isa<axis::ContractOp>(op) ||
        (isa<ViewOpInterface>(op) && factors.contains(op->getResult(0))))
      factors.insert_range(op->getOperands());
  return factors;
}

Values chooseSaved(ArrayRef<Operation *> forward, ArrayRef<Value> needed,
                   ValueRange results, bool keepFactors, SizeAnalysis &sizes) {
  DenseSet<Value> scores = findScores(forward, sizes);
  DenseSet<Value> factors =
      keepFactors ? findFactors(forward) : DenseSet<Value>();
  auto getCost = [&](Value value) {
    constexpr double kLastResort = 1e30;
    if (!isa<TensorType>(value.getType()))
      return kLastResort * 1e10;
    if (llvm::is_contained(results, value))
      return 0.0;
    if (scores.contains(value) || isa<ViewOpInterface>(value.getDefiningOp()))
      return kLastResort;
    if (factors.contains(value))
      return 0.0;
    Type element = getElementTypeOrSelf(value);
    return 1 +
           estimate(sizes.countElements(value)) *
               (element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 64);
  };

  // A value is two nodes. To save it is to cut the edge between them.
  FlowNetwork network;
  llvm::MapVector<Value, size_t> nodes;
  for (Operation *op : forward) {
    for (Value result : op->getResults()) {
      size_t need = nodes[result] = network.addNode();
      size_t compute = network.addNode();
      network.addEdge(need, compute, getCost(result));
      if (!isCheap(op) && !scores.contains(result))
        network.addEdge(compute, FlowNetwork::kSink);
      for (Value read : getValuesRead(op))
        if (nodes.contains(read))
          network.addEdge(compute, nodes[read]);
    }
  }
  for (Value value : needed)
    if (nodes.contains(value))
      network.addEdge(FlowNetwork::kSource, nodes[value]);

  BitVector reached = network.cut();
  Values saved;
  for (auto [value, need] : nodes)
    if (reached[need] && !reached[need + 1] &&
        !llvm::is_contained(results, value))
      saved.push_back(value);
  return saved;
}

} // namespace frit::autodiff
