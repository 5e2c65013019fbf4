// Sees a formula as a scan of matrix products.

#include "passes/analysis/MatrixScan.h"

using namespace mlir;

namespace frit {

bool hasLines(const Formula &formula) {
  return formula.time && llvm::any_of(formula.getNodes(), [](const Node *node) {
           return node->kind == Node::Line;
         });
}

static std::optional<MatrixScan::Product> matchProduct(const Formula &formula,
                                                       const Node *node) {
  if (node->kind != Node::Contract || !node->type.isF32() ||
      node->exprs.size() != 1)
    return std::nullopt;
  const Node *own = node->operands[0], *shared = node->operands[1];
  if (own->kind != Node::Element)
    std::swap(own, shared);
  if (own->kind != Node::Element || own->exprs != node->exprs ||
      !isKnownAhead(shared))
    return std::nullopt;
  const Node *line = own->operands[0];
  auto columns = llvm::filter_to_vector(node->ranges, [&](IndexExpr range) {
    return formula.getLevel(range) == Formula::Level::InRow;
  });
  if (columns.size() != 1 || line->exprs.size() != 1 ||
      !line->dependsOn(formula.time) ||
      getExtent(line->exprs[0]) != getExtent(node->exprs[0]))
    return std::nullopt;
  return MatrixScan::Product{node, line, shared, columns[0]};
}

std::optional<MatrixScan> matchMatrixScan(const Formula &formula,
                                          std::string &refusal) {
  auto refuse = [&](const char *reason) {
    refusal = reason;
    return std::nullopt;
  };
  MatrixScan scan;
  for (const Node *node : formula.getNodes()) {
    if (node->isReduction()) {
      std::optional<MatrixScan::Product> product = matchProduct(formula, node);
      if (!product)
        return refuse("a sum in its step is not a line times a matrix");
      scan.products.push_back(*product);
    } else if (llvm::any_of(node->operands, [](const Node *operand) {
                 return operand->kind == Node::Element;
               })) {
      return refuse("a line is read outside a product");
    }
  }
  auto isLine = [](auto &loop) { return loop.ranges.size() == 1; };
  auto takesLine = [](const Store &store) {
    return store.value->kind == Node::Element;
  };
  if (!llvm::all_of(formula.stores, isLine) ||
      !llvm::all_of(formula.carries, isLine) ||
      llvm::any_of(formula.stores, takesLine))
    return refuse("a state or an output of its step is not a line");

  for (IndexExpr row : formula.rows) {
    bool isBatch = llvm::any_of(scan.products, [&](auto &product) {
      return product.shared->dependsOn(row);
    });
    (isBatch ? scan.batch : scan.sharers).push_back(row);
  }
  if (scan.sharers.empty())
    return refuse("no two lines of its state share their factors");
  return scan;
}

} // namespace frit
