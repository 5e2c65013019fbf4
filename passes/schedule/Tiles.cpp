// The operations on runs and tiles that schedules share.

#include "passes/schedule/Tiles.h"

#include "passes/analysis/SizeAnalysis.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace frit {

int64_t fitPowerOfTwo(IndexExpr extent, int64_t low, int64_t high) {
  int64_t size = low;
  while (size * 2 <= high && double(size) < estimate(extent))
    size *= 2;
  return size;
}

int64_t cutEvenly(IndexExpr extent, int64_t most, int64_t unit) {
  int64_t total = extent.getConstant().value_or(most);
  return llvm::alignTo(llvm::divideCeil(total, llvm::divideCeil(total, most)),
                       unit);
}

Values sweep(Emitter &e, const RunLayout &layout, IndexExpr first,
             IndexExpr count, IndexExpr end, Values carried, SweepBody body) {
  int64_t stride = layout.width * layout.threads, step = stride * layout.unroll;
  IndexExpr own = e.getLane(layout.width);
  if (layout.thread)
    own = own + layout.thread * layout.width;
  auto visit = [&](IndexExpr start, int64_t vectors, Values values) {
    SmallVector<IndexExpr> positions;
    for (int64_t k : llvm::seq(vectors))
      positions.push_back(start + k * stride + own);
    return body(positions, std::move(values));
  };

  IndexExpr whole = count / step, rest = count % step;
  carried = e.loop(whole, carried, [&](IndexExpr i, Values values) {
    if (layout.backwards)
      i = whole - 1 - i;
    auto inside = e.assume(end - (first + (i + 1) * step));
    return visit(first + i * step, layout.unroll, std::move(values));
  });
  first = first + whole * step;
  if (std::optional<int64_t> known = rest.getConstant())
    return *known ? visit(first, llvm::divideCeil(*known, stride), carried)
                  : carried;
  return e.loop(ceilDiv(rest, stride), carried,
                [&](IndexExpr i, Values values) {
                  return visit(first + i * stride, 1, std::move(values));
                });
}

Shape TileSide::getShape() const {
  Shape shape = getExtents(ranges);
  shape.back() = ceilDiv(shape.back(), multiple) * multiple;
  return shape;
}

IndexExpr TileSide::countAll() const {
  return ranges[0].getAlgebra().getProduct(getShape());
}

int64_t TileSide::cover(int64_t unit) const {
  return int64_t(llvm::alignTo(countAll().getInterval().high, unit));
}

Point TileSide::place(Point point, IndexExpr offset) const {
  for (auto [range, value] : llvm::zip_equal(
           ranges, offset.getAlgebra().unflatten(first + offset, getShape())))
    point = point.with(range, value);
  return point;
}

/// Each round interleaves the first half of the vectors with the second.
void transposeInRegisters(Emitter &e, Values &vectors) {
  int64_t width = std::ssize(vectors), half = width / 2;
  for (int64_t done = 1; done < width; done *= 2) {
    Values next;
    for (int64_t k : llvm::seq(width)) {
      SmallVector<int64_t> mask;
      for (int64_t lane : llvm::seq(width))
        mask.push_back(k % 2 * half + lane / 2 + lane % 2 * width);
      next.push_back(e.create<vector::ShuffleOp>(vectors[k / 2],
                                                 vectors[k / 2 + half], mask));
    }
    vectors = std::move(next);
  }
}

void packTile(Evaluator &evaluator, const Node *node, const Point &point,
              const TileSide &rows, const TileSide &columns, bool transpose,
              Value scratch, TileAddress address,
              function_ref<void(IndexExpr, IndexExpr)> atSquare) {
  Emitter &e = evaluator.emitter;
  Type type = cast<kernel::BufferType>(scratch.getType()).getElementType();
  int64_t width = getCpuLanes(e.target);
  IndexExpr lane = e.getLane(width);
  auto compute = [&](IndexExpr row, IndexExpr column) {
    Point at = columns.place(rows.place(point, row), column);
    return e.broadcast(e.convert(evaluator.evaluate(node, at), type), width);
  };
  IndexExpr vectors = ceilDiv(columns.countValid(), width);
  if (!transpose) {
    e.loop(rows.countValid(), [&](IndexExpr row) {
      auto inside = e.assume(rows.countAll() - 1 - rows.first - row);
      e.loop(vectors, [&](IndexExpr k) {
        IndexExpr column = k * width + lane;
        e.write(compute(row, column), {scratch, address(row, column)});
      });
    });
    return;
  }
  e.loop(vectors, [&](IndexExpr j) {
    e.loop(ceilDiv(rows.countValid(), width), [&](IndexExpr i) {
      if (atSquare)
        atSquare(i * width, j * width);
      Values square;
      for (int64_t k : llvm::seq(width))
        square.push_back(compute(i * width + lane, j * width + k));
      transposeInRegisters(e, square);
      for (int64_t k : llvm::seq(width))
        e.write(square[k], {scratch, address(i * width + k, j * width + lane)});
    });
  });
}

CpuPanels::CpuPanels(Emitter &emitter, Type type, int64_t depth,
                     int64_t columns, int64_t panelWidth)
    : e(emitter), type(type), panelDepth(depth), panelWidth(panelWidth),
      scratch(e.allocate(type, depth * columns)) {}

void CpuPanels::pack(Evaluator &evaluator, const Node *node, const Point &point,
                     const TileSide &depth, const TileSide &columns,
                     bool alongDepth) {
  packTile(
      evaluator, node, point, depth, columns, alongDepth, scratch,
      [&](IndexExpr k, IndexExpr column) { return getAddress(k, column); });
}

void CpuPanels::multiply(int64_t height, IndexExpr column, IndexExpr count,
                         LeftFactor left, Consumer consume) {
  int64_t width = getCpuLanes(e.target), vectors = panelWidth / width;
  auto getColumn = [&](int64_t j) {
    return column + j * width + e.getLane(width);
  };
  auto step = [&](ArrayRef<IndexExpr> positions, Values tile) {
    for (IndexExpr k : positions) {
      Values right;
      for (int64_t j : llvm::seq(vectors))
        right.push_back(e.read({scratch, getAddress(k, getColumn(j))}));
      for (int64_t i : llvm::seq(height)) {
        Value own = e.broadcast(e.read(left(i, k)), width);
        for (int64_t j : llvm::seq(vectors))
          tile[i * vectors + j] =
              e.multiplyAdd(own, right[j], tile[i * vectors + j]);
      }
    }
    return tile;
  };
  Values tile = sweep(e, {.unroll = 2}, e.algebra.getConstant(0), count, count,
                      Values(height * vectors, e.zero(type, width)), step);
  for (auto [at, sums] : llvm::enumerate(tile))
    consume(int64_t(at) / vectors, getColumn(int64_t(at) % vectors), sums);
}

SmallVector<Point> Patch::place(const Point &batch, const TileSide &down,
                                const TileSide &across) const {
  SmallVector<Point> points;
  for (IndexExpr row : rows)
    for (IndexExpr column : columns)
      points.push_back(across.place(down.place(batch, row), column));
  return points;
}

Patch getFragmentPatch(Emitter &e, IndexExpr thread, int64_t columns) {
  IndexExpr row = thread / 32 * 16 + thread % 32 / 4;
  Patch patch = {{row, row + 8}, {}};
  for (int64_t first = 0; first < columns; first += 8)
    patch.columns.push_back(first + thread % 4 * 2 + e.getLane(2));
  return patch;
}

Values toFragmentOrder(ArrayRef<Value> pairs) {
  return llvm::map_to_vector(llvm::seq(pairs.size()), [&](size_t k) {
    return pairs[k % 2 * pairs.size() / 2 + k / 2];
  });
}

Values toPatchOrder(ArrayRef<Value> pairs) {
  size_t half = pairs.size() / 2;
  return llvm::map_to_vector(llvm::seq(pairs.size()), [&](size_t k) {
    return pairs[k % half * 2 + k / half];
  });
}

SmallVector<TileShare> shareTile(Emitter &e, int64_t rows, int64_t columns,
                                 int64_t width, IndexExpr thread,
                                 int64_t threads) {
  int64_t perRow = columns / width, vectors = rows * perRow;
  SmallVector<TileShare> shares;
  for (int64_t first = 0; first < vectors; first += threads) {
    IndexExpr vector = first + thread;
    shares.push_back({vector / perRow,
                      vector % perRow * width + e.getLane(width),
                      vectors - 1 - vector});
  }
  return shares;
}

} // namespace frit
