// What each element of a kernel's outputs is: a `kernel.func` as a graph.
//
// Fusion builds a formula to learn whether a group can be one kernel, rangeify
// writes it out as IR, and the schedules read it back and evaluate it. Equal
// nodes are one node, also across the loops of a row: the exp(x - max) that a
// softmax sums is the one that it stores.

#ifndef FRIT_PASSES_ANALYSIS_FORMULA_H
#define FRIT_PASSES_ANALYSIS_FORMULA_H

#include "dialects/common/Combiner.h"
#include "dialects/common/IndexExpr.h"

#include "mlir/IR/Builders.h"

#include <deque>
#include <unordered_map>

namespace frit {

using Ranges = llvm::SmallVector<IndexExpr, 4>;

/// A scalar, as a function of some ranges.
struct Node {
  enum Kind : uint8_t {
    Scalar,   ///< Result `number` of the op `name` on `operands`.
    Argument, ///< The scalar `source`.
    Index,    ///< The value of `exprs[0]`.
    Mask,     ///< Whether none of `exprs` is negative.
    Load,     ///< `source[exprs[0]]` where `mask` holds, or else zero.
    Clamp,    ///< `operands[0]`, held below `exprs[0]`; faults are `number`.
              ///< One that stands for a `pw.check` has its `attributes`.
    Reduce,   ///< `operands[0]`, combined over the ranges `exprs`.
    Contract, ///< The sum of `operands[0] * operands[1]` over `exprs`.
    State,    ///< State `number` as a step finds it; `exprs` say what it varies
              ///< with.
    Line,     ///< All values of `operands[0]` over the range `exprs[0]`.
    Element,  ///< The one at `exprs[0]` of the line `operands[0]`.
  };

  Kind kind = Scalar;
  mlir::Type type = {};
  llvm::SmallVector<const Node *, 2> operands = {};
  llvm::SmallVector<IndexExpr, 2> exprs = {};
  mlir::Value source = {};
  const Node *mask = nullptr;
  Combiner combiner = Combiner::Sum;
  std::optional<mlir::OperationName> name = {};
  mlir::DictionaryAttr attributes = {};
  llvm::SmallVector<mlir::Type, 1> resultTypes = {};
  unsigned number = 0;
  mlir::LocationAttr loc = {};

  // The rest is filled in by `Formula::add`.

  /// Greater than that of each input.
  unsigned id = 0;
  /// The operands, the mask, and the clamps that occur in `exprs`.
  llvm::SmallVector<const Node *, 2> inputs = {};
  /// The ranges on which the value depends.
  Ranges ranges = {};
  /// What stands for a clamp's result in index expressions.
  IndexExpr variable = {};

  bool isReduction() const { return kind == Reduce || kind == Contract; }
  /// Whether `exprs` are ranges of the node's own.
  bool isLoop() const { return isReduction() || kind == Line; }
  bool dependsOn(IndexExpr range) const {
    return llvm::is_contained(ranges, range);
  }
  bool dependsOnAny(llvm::ArrayRef<IndexExpr> some) const;
  template <typename OpTy>
  bool is() const {
    return name && name->getTypeID() == mlir::TypeID::get<OpTy>();
  }

  /// The value of a constant float.
  std::optional<double> getFloat() const;

  /// Creates a scalar node's op on `values`, which may be vectors of one width.
  mlir::Value createOp(mlir::OpBuilder &builder, mlir::ValueRange values) const;
};

/// Writes `value` at each point of the kernel's rows and of its own `ranges`,
/// and at each step if the kernel has steps.
struct Store {
  const Node *value;
  mlir::Value target;
  IndexExpr address;
  Ranges ranges;
  /// How the value joins the one that is there, if it does not replace it.
  std::optional<Combiner> combiner = {};
  /// Whether it happens once, after the last step.
  bool isFinal = false;
  /// Whether it writes the sum of the values of all rows that have its address.
  bool isTotal = false;
};

/// The most elements that the totals of one kernel may have.
constexpr int64_t kMostTotals = 16384;

/// A value, for each row and each point of `ranges`, that one step hands on to
/// the next.
struct Carry {
  const Node *state, *initial, *next;
  Ranges ranges;
};

/// The order in which a kernel sorts the positions along its `time`. Its stores
/// are made once for each `rank`, at the position that has that rank.
struct Order {
  const Node *key;
  IndexExpr rank;
  bool isDescending, isUnsigned;
};

class Formula {
public:
  Formula(IndexAlgebra &algebra, mlir::MLIRContext *context)
      : algebra(algebra), builder(context) {}

  /// The ranges of the outermost loop. Each reduction has one result a row,
  /// unless the formula is an `OnlineReduction` or a `MatrixScan`.
  Ranges rows;
  llvm::SmallVector<Store, 2> stores;
  /// The range along which each row takes steps in order, or null.
  IndexExpr time;
  llvm::SmallVector<Carry, 1> carries;
  /// Set if the kernel sorts.
  std::optional<Order> order;

  /// The one node that equals `node`.
  const Node *add(Node node);
  const Node *getConstant(mlir::TypedAttr value, mlir::Location loc);
  /// Null if the conditions always hold.
  const Node *getMask(llvm::ArrayRef<IndexExpr> conditions);
  template <typename OpTy>
  const Node *apply(mlir::Location loc, mlir::Type type,
                    llvm::ArrayRef<const Node *> operands,
                    llvm::ArrayRef<mlir::NamedAttribute> attributes = {}) {
    return add({.type = type,
                .operands = llvm::to_vector<2>(operands),
                .name = mlir::OperationName(OpTy::getOperationName(),
                                            type.getContext()),
                .attributes = builder.getDictionaryAttr(attributes),
                .resultTypes = {type},
                .loc = loc});
  }

  const Node *getFloat(double value, mlir::Type type);
  const Node *equals(const Node *value, double constant);
  const Node *select(const Node *condition, const Node *a, const Node *b);
  /// `node` with another operand in place of its operand `number`.
  const Node *withOperand(const Node *node, unsigned number, const Node *other);
  /// `root` with the replacements made, to which it adds those that follow.
  const Node *replace(const Node *root,
                      llvm::DenseMap<const Node *, const Node *> &replacements);

  /// A range that is younger than this formula's others; 0 for an extent of 1.
  IndexExpr makeRange(IndexExpr extent);
  /// Formulas that say this before they have a range get the same ones for as
  /// long as they ask alike, and so find their index arithmetic done.
  void shareRanges() { lastRange = algebra.getConstant(0); }

  /// Where a loop stands. Only nested reductions have the last two kinds.
  enum class Level : uint8_t {
    InRow,
    InReduction,
    /// In the row, for stores of values that each take a reduction.
    AroundReduction,
  };
  /// Ranges for a loop. Loops of equal extents and level get the same ones. The
  /// result has the constant 0 for each extent of 1.
  Index getInnerRanges(llvm::ArrayRef<IndexExpr> extents,
                       Level level = Level::InRow);
  /// Nothing if `range` is not an inner range.
  std::optional<Level> getLevel(IndexExpr range) const;
  /// The clamp for which `variable` stands, or null.
  const Node *getClamp(IndexExpr variable) const {
    return clamps.lookup(variable);
  }

  /// The nodes on which `roots`, or the stores, depend; each after its inputs.
  /// What only the nodes that are `known` need is left out.
  static std::vector<const Node *>
  collect(llvm::ArrayRef<const Node *> roots,
          llvm::function_ref<bool(const Node *)> known = nullptr);
  std::vector<const Node *> getNodes() const;
  llvm::SmallVector<const Node *> getReductions() const;
  bool hasTotals() const {
    return llvm::any_of(stores, std::mem_fn(&Store::isTotal));
  }
  /// The value of `store`, and the clamps in its address.
  llvm::SmallVector<const Node *, 2> getInputs(const Store &store) const;

  /// Replaces symbols and ranges throughout. A range that becomes a constant
  /// leaves its loop.
  void substitute(const llvm::DenseMap<IndexExpr, IndexExpr> &replacements);

  IndexAlgebra &getAlgebra() const { return algebra; }
  mlir::MLIRContext *getContext() const { return builder.getContext(); }

private:
  void link(Node &node);

  IndexAlgebra &algebra;
  mlir::Builder builder;
  IndexExpr lastRange;
  std::deque<Node> nodes;
  std::unordered_multimap<size_t, const Node *> byHash;
  llvm::DenseMap<IndexExpr, const Node *> clamps;
  llvm::DenseMap<std::tuple<Level, unsigned, IndexExpr>, IndexExpr> innerRanges;
  llvm::DenseMap<IndexExpr, Level> levels;
};

/// Those of `index` that are ranges, and not the constant 0.
Ranges keepRanges(llvm::ArrayRef<IndexExpr> index);

/// Whether `node` needs no loop and no state.
bool isKnownAhead(const Node *node);

/// About how many simple instructions an op of this name takes.
int64_t getArithmeticCost(mlir::OperationName name);

} // namespace frit

#endif // FRIT_PASSES_ANALYSIS_FORMULA_H
