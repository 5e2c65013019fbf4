// The schedule for matrix products on a CPU.
//
// A task is a tile of the result. For each slab of the depth it packs both
// factors into scratch, prologues and all, and multiplies them a register tile
// at a time. The epilogue then runs over the sums while they are in the cache.

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Contraction.h"
#include "passes/schedule/CpuTiles.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

namespace {
class CpuProduct {
public:
  CpuProduct(Evaluator &evaluator, const MatrixProduct &product)
      : evaluator(evaluator), e(evaluator.emitter), product(product),
        type(e.getScratchType(product.node->type)),
        width(getCpuLanes(e.target)), rows{product.lhs.ranges, {}, 0},
        columns{product.rhs.ranges, {}, 0}, depth{product.depth, {}, 0} {}

  void schedule();

private:
  void chooseTiles();
  void pack();
  void multiply(IndexExpr row, IndexExpr column);
  void finish();
  IndexExpr getLhsAddress(IndexExpr row, IndexExpr k) const {
    return product.lhs.alongDepth ? row * (depth.size + width) + k
                                  : k * (rows.size + width) + row;
  }
  IndexExpr getSumAddress(IndexExpr row, IndexExpr column) const {
    return row * (columns.size + width) + column;
  }

  Evaluator &evaluator;
  Emitter &e;
  const MatrixProduct &product;
  Type type;
  int64_t width;
  TileSide rows, columns, depth;
  /// The register tile.
  int64_t panelHeight = 0, panelWidth = 0;
  Value lhs, sums;
  std::optional<CpuPanels> rhs;
  Point origin;
};
} // namespace

void CpuProduct::chooseTiles() {
  // A few idle lanes at the end of each run cost less than gathering all lanes.
  for (TileSide *side : {&rows, &columns})
    if (side->ranges.size() > 1 &&
        (side == &columns || !product.lhs.alongDepth) &&
        3 * estimate(getExtent(side->ranges.back())) > double(width))
      side->multiple = width;

  IndexExpr m = rows.countAll();
  IndexExpr n = columns.countAll();
  IndexExpr k = depth.countAll();
  int64_t bytes = kernel::getByteSize(type);
  panelWidth = fitPowerOfTwo(n, width, bytes > 4 ? width : 2 * width);
  panelHeight = cutEvenly(m, e.target.vectorRegisters >= 32 ? 8 : 6, 1);

  // The three tiles stay in the second-level cache, and a panel in the first.
  int64_t mostRows = 256, mostColumns = 256, mostDepth = 256;
  while ((mostRows + width) * (mostRows + 2 * width) * 3 * bytes >
             e.target.scratchBytes &&
         mostRows > panelWidth)
    mostDepth = mostColumns = mostRows /= 2;
  // Smaller tiles pack more, but give more threads a share of a large product.
  constexpr double kSmallestTask = 1 << 21;
  double batch = estimate(e.algebra.countPoints(product.batch));
  for (;;) {
    rows.size = cutEvenly(m, mostRows, panelHeight);
    columns.size = cutEvenly(n, mostColumns, panelWidth);
    double tasks =
        batch * estimate(ceilDiv(m, rows.size) * ceilDiv(n, columns.size));
    if (tasks * 2 >= double(e.target.processors) ||
        std::max(rows.size, columns.size) <= 64 ||
        double(rows.size * columns.size) * estimate(k) <= kSmallestTask)
      break;
    (rows.size > columns.size ? mostRows : mostColumns) /= 2;
  }
  depth.size = cutEvenly(k, mostDepth, width);
}

void CpuProduct::pack() {
  if (product.lhs.alongDepth)
    packTile(evaluator, product.lhs.node, origin, rows, depth, false, lhs,
             [&](IndexExpr row, IndexExpr k) { return getLhsAddress(row, k); });
  else
    packTile(evaluator, product.lhs.node, origin, depth, rows, false, lhs,
             [&](IndexExpr k, IndexExpr row) { return getLhsAddress(row, k); });
  rhs->pack(evaluator, product.rhs.node, origin, depth, columns,
            product.rhs.alongDepth);
}

/// Adds one slab's products to the register tile at these offsets.
void CpuProduct::multiply(IndexExpr row, IndexExpr column) {
  auto left = [&](int64_t i, IndexExpr k) {
    return Access{lhs, getLhsAddress(row + i, k)};
  };
  auto add = [&](int64_t i, IndexExpr at, Value value) {
    Access sum = {sums, getSumAddress(row + i, at)};
    if (depth.first != 0) {
      Value before = e.selectWhere({depth.first - 1}, e.read(sum),
                                   e.builder.getZeroAttr(type));
      value = combine(e.builder, e.loc, Combiner::Sum, before, value);
    }
    e.write(value, sum);
  };
  rhs->multiply(panelHeight, column, depth.countValid(), left, add);
}

void CpuProduct::finish() {
  e.loop(rows.countValid(), [&](IndexExpr row) {
    auto inside = e.assume(rows.countAll() - 1 - rows.first - row);
    e.loop(ceilDiv(columns.countValid(), width), [&](IndexExpr j) {
      IndexExpr column = j * width + e.getLane(width);
      Point point = columns.place(rows.place(origin, row), column);
      evaluator.define(product.node, point,
                       e.convert(e.read({sums, getSumAddress(row, column)}),
                                 product.node->type));
      evaluator.store(evaluator.formula.stores, point);
    });
  });
}

void CpuProduct::schedule() {
  chooseTiles();
  lhs = e.allocate(type, (rows.size + width) * (depth.size + width));
  rhs.emplace(e, type, depth.size, columns.size, panelWidth);
  sums = e.allocate(type, rows.size * (columns.size + width));
  IndexExpr k = depth.countAll();
  Shape tiles = {e.algebra.countPoints(product.batch),
                 ceilDiv(columns.countAll(), columns.size),
                 ceilDiv(rows.countAll(), rows.size)};
  // A multiply-add counts for a fraction of an element of a map.
  IndexExpr work = k * (rows.size * columns.size / 16 + 1);
  e.forEachTask(e.algebra.getProduct(tiles), work, [&](IndexExpr task) {
    Index at = e.algebra.unflatten(task, tiles);
    origin = Point().with(product.batch, at[0]);
    columns.first = at[1] * columns.size;
    rows.first = at[2] * rows.size;
    // With no depth, one slab still has to write the zeros.
    e.loop(max(ceilDiv(k, depth.size), 1), [&](IndexExpr slab) {
      depth.first = slab * depth.size;
      pack();
      e.loop(ceilDiv(columns.countValid(), panelWidth), [&](IndexExpr j) {
        e.loop(ceilDiv(rows.countValid(), panelHeight),
               [&](IndexExpr i) { multiply(i * panelHeight, j * panelWidth); });
      });
    });
    finish();
  });
}

void scheduleContractionOnCpu(Evaluator &evaluator,
                              const MatrixProduct &product) {
  CpuProduct(evaluator, product).schedule();
}

} // namespace frit
