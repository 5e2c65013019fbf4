// How a CPU transposes, packs and multiplies tiles.

#include "passes/schedule/tiles/cpu/Packing.h"

#include "dialects/kernel/Arm.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/tiles/cpu/Unpacking.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace frit {

/// Shuffles are cheapest within each quad of lanes. So two rounds transpose the
/// squares of 4 × 4, and the others exchange whole quads.
void transposeInRegisters(Emitter &e, Values &vectors) {
  int64_t width = std::ssize(vectors), quad = std::min<int64_t>(width, 4);
  auto shuffle = [&](Value a, Value b, function_ref<int64_t(int64_t)> pick) {
    return e.create<vector::ShuffleOp>(
        a, b, llvm::map_to_vector(llvm::seq(width), pick));
  };
  for (int64_t done = 1; done < quad; done *= 2) {
    Values old = vectors;
    for (int64_t k : llvm::seq(width)) {
      int64_t from = k - k % quad + k % quad / 2;
      vectors[k] = shuffle(old[from], old[from + quad / 2], [&](int64_t lane) {
        return lane - lane % quad + k % 2 * quad / 2 + lane % quad / 2 +
               lane % 2 * width;
      });
    }
  }
  for (int64_t bit = quad; bit < width; bit *= 2) {
    Values old = vectors;
    for (int64_t k : llvm::seq(width))
      vectors[k] = shuffle(old[k & ~bit], old[k | bit], [&](int64_t lane) {
        return (lane & ~bit) + (k & bit) + (lane & bit ? width : 0);
      });
  }
}

void prefetchTile(Evaluator &evaluator, ArrayRef<const Node *> roots,
                  ArrayRef<Store> stores, const Point &point,
                  const TileSide &rows, const TileSide &columns) {
  constexpr int64_t kLineBytes = 64, kMostAccesses = 8;
  Emitter &e = evaluator.emitter;
  auto place = [&](IndexExpr row, IndexExpr column) {
    return columns.place(rows.place(point, row), column);
  };
  Point corner = place(e.algebra.getConstant(0), e.algebra.getConstant(0));
  SmallVector<std::tuple<Value, IndexExpr, int64_t>> wanted;
  auto consider = [&](Value buffer, IndexExpr address, Type element) {
    if (corner.places(address) && address.dependsOn(rows.ranges.back()) &&
        isContiguous(address, columns.ranges.back()))
      wanted.emplace_back(buffer, address, kernel::getByteSize(element));
  };
  for (const Node *node : Formula::collect(roots))
    if (node->kind == Node::Load)
      consider(node->source, node->exprs[0], node->type);
  for (const Store &store : stores)
    consider(store.target, store.address, store.value->type);
  if (wanted.empty() || std::ssize(wanted) > kMostAccesses)
    return;
  e.loop(rows.size, [&](IndexExpr row) {
    for (int64_t column : llvm::seq(columns.size))
      for (auto [buffer, address, bytes] : wanted)
        if (column * bytes % kLineBytes == 0)
          evaluator.prefetchElement(buffer, address,
                                    place(row, e.algebra.getConstant(column)));
  });
}

static Value computeElements(Evaluator &evaluator, const Node *node,
                             const Point &at, ArrayRef<const TileSide *> sides,
                             Type type) {
  Emitter &e = evaluator.emitter;
  Value value = e.convert(evaluator.evaluate(node, at), type);
  // The lanes that fill up a run may be terms of a sum.
  for (const TileSide *side : sides)
    if (IndexExpr last = side->ranges.back();
        side->multiple > 1 &&
        (node->kind != Node::Load || !node->dependsOn(last)))
      value =
          e.selectWhere(at.getBounds(last), value, e.builder.getZeroAttr(type));
  return e.broadcast(value, getCpuLanes(e.target));
}

/// The words of `each` elements at this offset along the depth. The lane is in
/// that offset, or else in `point`.
static Value computeWords(Evaluator &evaluator, const Node *node,
                          const Point &point, const TileSide &depth,
                          IndexExpr word, int64_t each, Type type) {
  Emitter &e = evaluator.emitter;
  int64_t width = getCpuLanes(e.target);
  auto compute = [&](IndexExpr k, int64_t lanes) {
    Point at = depth.place(point, k);
    Value value = evaluator.evaluate(node, at);
    // The elements that fill up a word are terms of the sum.
    auto bounds = [&](IndexExpr range) { return node->dependsOn(range); };
    if (node->kind != Node::Load || !llvm::all_of(depth.ranges, bounds))
      value = e.selectWhere(at.getBounds(depth.ranges), value,
                            e.builder.getZeroAttr(node->type));
    return e.broadcast(value, lanes);
  };
  Values elements;
  if (IndexExpr lane = e.findLane(word))
    elements = {
        compute((word - lane) * each + e.getLane(width * each), width * each)};
  else
    for (int64_t k : llvm::seq(each))
      elements.push_back(compute(word * each + k, width));
  return formWords(e, elements, type);
}

/// The most vectors that one step packs.
static constexpr int64_t kMostUnrolled = 24;

/// Whether `node` takes so few ops that its addresses set the pace.
static bool isCheap(const Node *node) {
  constexpr size_t kMostNodes = 6;
  return Formula::collect(node).size() <= kMostNodes;
}

/// The vectors of a row that one step packs. They lie in one run, and so share
/// the arithmetic of its address, unless all places are constants.
static int64_t countUnrolled(const Node *node, const TileSide &columns,
                             int64_t width) {
  constexpr int64_t kMostInStep = 8;
  if (!isCheap(node))
    return 1;
  int64_t vectors = columns.size / width;
  if (columns.countValid() == columns.size && columns.first.getConstant() &&
      columns.size % width == 0 && vectors <= kMostUnrolled)
    return vectors;
  IndexExpr run = ceilDiv(getExtent(columns.ranges.back()), columns.multiple) *
                  columns.multiple;
  int64_t unroll = kMostInStep;
  while (unroll > 1 && !(columns.size % (unroll * width) == 0 &&
                         run.isMultipleOf(unroll * width)))
    unroll -= 1;
  return unroll;
}

/// The rows that one step packs, with `vectors` of each. Those of a short run,
/// such as a window's taps, share the arithmetic of their addresses too.
static int64_t countUnrolledRows(const Node *node, const TileSide &rows,
                                 int64_t vectors) {
  int64_t run = getExtent(rows.ranges.back()).getConstant().value_or(0);
  bool hasWholeRuns = run > 0 && rows.multiple == 1 && rows.size % run == 0 &&
                      rows.first.isMultipleOf(run);
  return rows.ranges.size() > 1 && hasWholeRuns && isCheap(node) &&
                 run * vectors <= kMostUnrolled
             ? run
             : 1;
}

void packTile(Evaluator &evaluator, const Node *node, const Point &point,
              const TileSide &rows, const TileSide &columns, bool transpose,
              Value scratch, TileAddress address, WordPacking words,
              function_ref<void(IndexExpr, IndexExpr)> before) {
  Emitter &e = evaluator.emitter;
  Type type = cast<kernel::BufferType>(scratch.getType()).getElementType();
  int64_t width = getCpuLanes(e.target);
  IndexExpr lane = e.getLane(width);
  auto getUnit = [&](const TileSide &side) {
    return &side == words.depth && words.dot ? words.dot->getDepth() : 1;
  };
  auto compute = [&](IndexExpr row, IndexExpr column) {
    if (words.dot && words.depth == &rows)
      return computeWords(evaluator, node, columns.place(point, column), rows,
                          row, getUnit(rows), type);
    if (words.dot)
      return computeWords(evaluator, node, rows.place(point, row), columns,
                          column, getUnit(columns), type);
    return computeElements(evaluator, node,
                           columns.place(rows.place(point, row), column),
                           {&rows, &columns}, type);
  };
  auto write = [&](Value value, IndexExpr row, IndexExpr column) {
    if (words.dot && words.isRight)
      value = arrangeRight(e, *words.dot, value);
    e.write(value, {scratch, address(row, column)});
  };
  IndexExpr rowCount = ceilDiv(rows.countValid(), getUnit(rows));
  IndexExpr vectors = ceilDiv(columns.countValid(), width * getUnit(columns));
  if (!transpose) {
    int64_t unroll = words.dot ? 1 : countUnrolled(node, columns, width);
    int64_t height = words.dot ? 1 : countUnrolledRows(node, rows, unroll);
    e.loop(ceilDiv(rowCount, height), [&](IndexExpr group) {
      IndexExpr top = group * height, bottom = top + height - 1;
      auto inside =
          e.assume(rows.countAll() - 1 - rows.first - bottom * getUnit(rows));
      if (before)
        for (int64_t i : llvm::seq(height))
          before(top + i, e.algebra.getConstant(0));
      e.loop(ceilDiv(vectors, unroll), [&](IndexExpr step) {
        for (int64_t i : llvm::seq(height))
          for (int64_t k : llvm::seq(unroll)) {
            IndexExpr column = (step * unroll + k) * width + lane;
            write(compute(top + i, column), top + i, column);
          }
      });
    });
    return;
  }
  int64_t phases = Unpacking::find(node, rows.ranges.back(), width).phases;
  if (words.dot || rows.ranges.size() > 1 || rows.size % (phases * width) != 0)
    phases = 1;
  auto packSquare = [&](IndexExpr row, IndexExpr column) {
    Values square;
    for (int64_t k : llvm::seq(width))
      square.push_back(compute(row + lane * phases, column + k));
    transposeInRegisters(e, square);
    for (int64_t k : llvm::seq(width))
      write(square[k], row + k * phases, column + lane);
  };
  e.loop(vectors, [&](IndexExpr j) {
    e.loop(ceilDiv(rowCount, phases * width), [&](IndexExpr i) {
      if (before)
        before(i * phases * width, j * width);
      for (int64_t phase : llvm::seq(phases))
        packSquare(i * phases * width + phase, j * width);
    });
  });
}

CpuPanels::CpuPanels(Emitter &emitter, Type type, int64_t depth,
                     int64_t columns, int64_t panelWidth,
                     const DotInstruction *dot)
    : e(emitter), type(type), dot(dot), stepDepth(dot ? dot->getDepth() : 1),
      panelDepth(depth / stepDepth), panelWidth(panelWidth),
      scratch(e.allocate(type, panelDepth * columns)) {}

void CpuPanels::pack(Evaluator &evaluator, const Node *node, const Point &point,
                     const TileSide &depth, const TileSide &columns,
                     bool alongDepth) {
  // The runs are too short for the processor's own prefetcher.
  constexpr int64_t kRunsAhead = 8;
  int64_t width = getCpuLanes(e.target);
  auto prefetchAhead = [&](IndexExpr step, IndexExpr column) {
    IndexExpr k = step * stepDepth;
    if (alongDepth)
      prefetchTile(evaluator, node, {}, point,
                   columns.getPart(column + width, width), depth.getPart(k, 1));
    else
      prefetchTile(evaluator, node, {}, point,
                   depth.getPart(k + kRunsAhead, stepDepth), columns);
  };
  packTile(
      evaluator, node, point, depth, columns, alongDepth, scratch,
      [&](IndexExpr k, IndexExpr column) { return getAddress(k, column); },
      {dot, &depth, /*isRight=*/true}, prefetchAhead);
}

/// Each run has squares of its own, whose spare lanes are not stored.
void CpuPanels::packRuns(Evaluator &evaluator, const Node *node,
                         const Point &point, const TileSide &depth,
                         const TileSide &columns, int64_t run) {
  int64_t width = getCpuLanes(e.target);
  IndexExpr lane = e.getLane(width);
  auto packSquare = [&](IndexExpr start, int64_t first, IndexExpr column) {
    Point top =
        depth.place(point, start).with(depth.ranges.back(), first + lane);
    Values square;
    for (int64_t k : llvm::seq(width))
      square.push_back(computeElements(
          evaluator, node, columns.place(top, column + k), {}, type));
    transposeInRegisters(e, square);
    for (int64_t k : llvm::seq(std::min(width, run - first)))
      e.write(square[k],
              {scratch, getAddress(start + first + k, column + lane)});
  };
  e.loop(ceilDiv(columns.countValid(), width), [&](IndexExpr j) {
    e.loop(depth.countValid() / run, [&](IndexExpr i) {
      for (int64_t first = 0; first < run; first += width)
        packSquare(i * run, first, j * width);
    });
  });
}

/// The left operand of some steps, step by step. It is read in vectors: along
/// its rows if it runs so, or else along the depth if the steps fill one.
SmallVector<LeftLane> CpuPanels::readLeftLanes(int64_t height,
                                               ArrayRef<IndexExpr> steps,
                                               LeftReader left) {
  int64_t width = getCpuLanes(e.target);
  IndexExpr first = steps.front(), corner = left(0, first).address;
  bool alongRows = left(1, first).address - corner == 1;
  bool alongDepth =
      left(0, first + 1).address - corner == 1 && std::ssize(steps) == width;
  SmallVector<LeftLane> lanes;
  for (auto [step, k] : llvm::enumerate(steps))
    for (int64_t i : llvm::seq(height)) {
      int64_t lane = alongRows ? i % width : alongDepth ? int64_t(step) : 0;
      if (lane > 0) {
        lanes.push_back({lanes[alongRows ? lanes.size() - 1 : i].values, lane});
        continue;
      }
      Access access = left(i, k);
      if (alongRows || alongDepth)
        access.address = access.address + e.getLane(width);
      lanes.push_back({e.read(access)});
    }
  return lanes;
}

void CpuPanels::multiply(int64_t height, IndexExpr column, IndexExpr count,
                         LeftReader left, Consumer consume, int64_t unroll,
                         function_ref<void(IndexExpr)> meanwhile) {
  int64_t width = getCpuLanes(e.target), vectors = panelWidth / width;
  bool byLane = isArm(e.target);
  auto getColumn = [&](int64_t j) {
    return column + j * width + e.getLane(width);
  };
  auto step = [&](ArrayRef<IndexExpr> positions, Values tile) {
    if (meanwhile)
      meanwhile(positions.front() * stepDepth);
    SmallVector<LeftLane> lanes;
    if (byLane)
      lanes = readLeftLanes(height, positions, left);
    for (auto [number, k] : llvm::enumerate(positions)) {
      Values right;
      for (int64_t j : llvm::seq(vectors))
        right.push_back(e.read({scratch, getAddress(k, getColumn(j))}));
      for (int64_t i : llvm::seq(height)) {
        Value own = byLane ? Value() : e.broadcast(e.read(left(i, k)), width);
        for (int64_t j : llvm::seq(vectors)) {
          Value &sums = tile[i * vectors + j];
          sums = byLane ? multiplyByLane(e, dot, lanes[number * height + i],
                                         right[j], sums)
                        : e.multiplyAdd(own, right[j], sums);
        }
      }
    }
    return tile;
  };
  IndexExpr steps = ceilDiv(count, stepDepth);
  Values tile = sweep(e, {.unroll = byLane ? std::max(unroll, width) : unroll},
                      e.algebra.getConstant(0), steps, steps,
                      Values(height * vectors, e.zero(type, width)), step);
  for (auto [at, sums] : llvm::enumerate(tile))
    consume(int64_t(at) / vectors, getColumn(int64_t(at) % vectors), sums);
}

} // namespace frit
