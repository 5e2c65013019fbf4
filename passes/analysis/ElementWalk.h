// Finds the formula for one element of a tensor, by handing an index from the
// tensor to its operands, and on to the edge of a group of primitives.

#ifndef FRIT_PASSES_ANALYSIS_ELEMENTWALK_H
#define FRIT_PASSES_ANALYSIS_ELEMENTWALK_H

#include "dialects/axis/AxisOps.h"
#include "dialects/pw/PwOps.h"
#include "passes/analysis/Formula.h"
#include "passes/analysis/SizeAnalysis.h"

namespace frit {

/// Whether `tensor` has the same constant at every index, and so is never read
/// from memory.
bool isSplat(mlir::Value tensor);

/// Marks an `axis.reduce` that sums over the rows of the kernel that it joins.
constexpr llvm::StringLiteral kTotalAttr = "kernel.total";

/// Whether `op` is one sum, along all axes but the last.
bool sumsLeadingAxes(axis::ReduceOp op);
/// Whether `op` is such a sum of f32, and has the mark.
bool isTotal(mlir::Operation *op);

/// The walk is iterative, and visits each (value, index, mask) once.
class ElementWalk final : IndexContext {
public:
  /// An element that some store needs.
  struct Demand {
    mlir::Value value;
    Index index;
    /// Where this is false the element is not used, and `index` may be outside.
    const Node *mask = nullptr;
    const Node *node = nullptr;
  };

  struct Limits {
    /// The most elements visited and scalar ops met.
    int64_t work;
    /// The longest index expression.
    int64_t indexSize;
    bool hasInt64;
  };

  using Membership = llvm::function_ref<bool(mlir::Operation *)>;

  /// What becomes of a contraction that is needed within a loop of the row.
  enum class Nesting : uint8_t {
    Refused,
    /// It runs there, as in an `OnlineReduction`.
    Online,
    /// Its factor of the row's own is a `Line`, as in a `MatrixScan`.
    Lines,
  };

  /// Tensors defined by ops outside the group are loaded.
  ElementWalk(Formula &formula, SizeAnalysis &sizes, Membership inGroup,
              Limits limits, Nesting nesting = Nesting::Refused)
      : formula(formula), sizes(sizes), inGroup(inGroup), limits(limits),
        nesting(nesting) {}

  /// The refusal that only `nesting` lifts, and then for a contraction alone.
  static constexpr llvm::StringLiteral kNested =
      "one reduction would run inside another";
  /// Whether `index` has a range of `level`; for `demand`, of a row's loop.
  bool hasLevel(llvm::ArrayRef<IndexExpr> index, Formula::Level level) const;
  bool isNested(const Demand &demand) const;

  /// Null if the walk has been refused.
  const Node *getElement(mlir::Value tensor, llvm::ArrayRef<IndexExpr> index);
  const std::string &getRefusal() const { return refusal; }

  const std::deque<Demand> &getDemands() const { return demands; }

  /// `value` as an element of a buffer.
  const Node *toStorage(const Node *value, mlir::Location loc);
  const Node *fromStorage(const Node *value, mlir::Type type,
                          mlir::Location loc);

  /// The element of the integer tensor `indices`, as an index below `limit`.
  /// Null if the walk has been refused.
  IndexExpr getIndex(mlir::Value indices, llvm::ArrayRef<IndexExpr> index,
                     IndexExpr limit, mlir::Operation *user);

  /// The index of the step that the formula's time stands for, in a tensor that
  /// `scan` takes or gives a slice of at `index`.
  Index placeAtStep(axis::ScanOp scan, llvm::ArrayRef<IndexExpr> index);

private:
  /// The node for an element if it is known. If not, it becomes pending, the
  /// result is null, and the demand in hand will be tried again.
  const Node *need(mlir::Value value, llvm::ArrayRef<IndexExpr> index = {},
                   const Node *mask = nullptr);
  const Node *tryToBuild(const Demand &demand);
  const Node *buildScalar(mlir::Value scalar);
  Index enterLoop(const Demand &demand, llvm::ArrayRef<IndexExpr> extents);
  bool needsNoMask(const Demand &demand);
  const Node *getLoadMask(const Demand &demand);
  const Node *buildLoad(const Demand &demand);
  const Node *buildScanArgument(axis::ScanOp scan, const Demand &demand);
  const Node *clamp(const Node *value, IndexExpr limit, const Node *mask,
                    mlir::Operation *user);
  const Node *isInRange(const Node *clamp);
  const Node *keepAlive(const Node *clamp, const Node *value);
  const Node *buildCheck(pw::CheckOp check, const Node *value,
                         const Node *condition);
  const Node *buildMap(mlir::Operation *op, const Demand &demand);
  const Node *buildIota(mlir::Operation *op, const Demand &demand);
  const Node *buildView(mlir::Operation *op, const Demand &demand);
  const Node *buildReduce(mlir::Operation *op, const Demand &demand);
  const Node *buildContract(mlir::Operation *op, const Demand &demand);
  const Node *applyOp(mlir::OpResult result,
                      llvm::ArrayRef<const Node *> operands);
  const Node *getIndexValue(IndexExpr expr, mlir::Type type);
  const Node *convert(const Node *value, mlir::Type type, mlir::Location loc,
                      bool isUnsigned = false);
  const Node *getZero(mlir::Type type, mlir::Location loc);
  mlir::Type getScalarType(mlir::Type type);
  const Node *refuse(const llvm::Twine &reason);

  IndexAlgebra &getAlgebra() override { return sizes.getAlgebra(); }
  Shape getShape(mlir::Value tensor) override { return sizes.getShape(tensor); }
  IndexExpr getSize(mlir::OpFoldResult size) override {
    return sizes.getSize(size);
  }
  IndexExpr readIndex(mlir::Value indices, llvm::ArrayRef<IndexExpr> index,
                      IndexExpr limit) override;
  IndexExpr abbreviate(IndexExpr extent) override {
    return sizes.abbreviate(extent);
  }

  Formula &formula;
  SizeAnalysis &sizes;
  Membership inGroup;
  Limits limits;
  Nesting nesting;
  std::deque<Demand> demands;
  std::unordered_multimap<size_t, Demand *> byHash;
  llvm::SmallVector<Demand *> pending;
  const Demand *current = nullptr;
  /// Whether the attempt in hand has asked for something that is pending.
  bool waiting = false;
  /// Whether a loop has been met that may have no steps.
  bool hasEmptyLoop = false;
  std::string refusal;
};

} // namespace frit

#endif // FRIT_PASSES_ANALYSIS_ELEMENTWALK_H
