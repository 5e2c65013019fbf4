// Tiles on their way between memory and panels.

#include "passes/schedule/Accesses.h"
#include "passes/schedule/GpuTiles.h"
#include "passes/schedule/Warpgroups.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

using namespace mlir;

namespace frit {

/// The engine moves this many elements at once.
static constexpr int64_t kVector = 8;

//===----------------------------------------------------------------------===//
// Boxes
//===----------------------------------------------------------------------===//

using Strides = llvm::SmallMapVector<IndexExpr, IndexExpr, 4>;

/// Writes `address` as an offset, and a stride for each atom that varies.
static IndexExpr findStrides(IndexExpr address, Strides &strides) {
  IndexExpr zero = address.getAlgebra().getConstant(0), offset = zero;
  for (Term term : address.getTerms()) {
    auto varies = [](const Atom *a) { return !a->expr.getRanges().empty(); };
    auto varying = llvm::filter_to_vector<1>(term.factors, varies);
    if (varying.size() > 1)
      return {};
    llvm::erase_if(term.factors, varies);
    IndexExpr &sum =
        varying.empty()
            ? offset
            : strides.try_emplace(varying[0]->expr, zero).first->second;
    sum = sum + address.getAlgebra().getSum(term);
  }
  return offset;
}

/// How many values a range takes, or a quotient or remainder of one; or null.
static IndexExpr countValues(IndexExpr coordinate) {
  const Atom *atom = coordinate.getAtom();
  if (atom->kind == Atom::Range)
    return atom->rhs;
  const Atom *range = atom->lhs.getAtom();
  if (!range || range->kind != Atom::Range || atom->kind == Atom::Minimum)
    return {};
  return atom->kind == Atom::Quotient ? ceilDiv(range->rhs, atom->rhs)
                                      : atom->rhs;
}

/// Whether some coordinate passes its size just where `range` passes its
/// extent.
static bool isBounded(IndexExpr range, const Strides &strides) {
  return llvm::any_of(strides.keys(), [&](IndexExpr coordinate) {
    const Atom *atom = coordinate.getAtom();
    return coordinate == range ||
           (atom->kind == Atom::Quotient && atom->lhs == range &&
            getExtent(range).isMultipleOf(atom->rhs));
  });
}

/// Puts first the coordinate that steps along a line, and then the one that
/// steps from line to line. Fails if any other changes within a box.
static LogicalResult orderCoordinates(Boxes &boxes, TileSide across,
                                      TileSide along) {
  IndexAlgebra &algebra = along.ranges[0].getAlgebra();
  Point point;
  IndexExpr steps[2];
  for (auto [side, size, step] :
       {std::tuple(&along, kPanel, &steps[0]),
        std::tuple(&across, boxes.lines, &steps[1])}) {
    side->first = algebra.makeRange(ceilDiv(side->countAll(), size)) * size;
    point = side->place(point,
                        *step = algebra.makeRange(algebra.getConstant(size)));
  }
  for (auto [axis, step] : llvm::enumerate(steps)) {
    auto moving = llvm::make_filter_range(boxes.coordinates, [&](IndexExpr c) {
      return point.resolve(c).dependsOn(step);
    });
    if (!llvm::hasSingleElement(moving) ||
        point.resolve(*moving.begin()).getStride(step) != 1 ||
        &*moving.begin() < &boxes.coordinates[axis])
      return failure();
    std::swap(*moving.begin(), boxes.coordinates[axis]);
  }
  return success();
}

std::optional<Boxes> Boxes::find(Evaluator &evaluator, Value buffer,
                                 IndexExpr address, const TileSide &across,
                                 const TileSide &along, int64_t mostLines) {
  constexpr size_t kMostAxes = 5;
  constexpr int64_t kMostSize = 1 << 30, kMostStride = int64_t(1) << 38;
  Emitter &e = evaluator.emitter;
  buffer = evaluator.getArgument(buffer);
  Type element = cast<kernel::BufferType>(buffer.getType()).getElementType();
  Strides strides;
  IndexExpr offset = findStrides(address, strides);
  if (!offset || kernel::getByteSize(element) != 2 || strides.size() < 2 ||
      strides.size() > kMostAxes || e.getAlignment(buffer, offset) < 16 ||
      llvm::any_of(
          address.getRanges(),
          [&](auto *r) { return evaluator.formula.getClamp(r->expr); }) ||
      !llvm::all_of(llvm::concat<const IndexExpr>(across.ranges, along.ranges),
                    [&](IndexExpr range) { return isBounded(range, strides); }))
    return std::nullopt;

  Boxes boxes = {{buffer, offset}, Index(strides.keys()), mostLines};
  if (failed(orderCoordinates(boxes, across, along))) {
    boxes.lines = std::gcd(mostLines, kPanel);
    if (failed(orderCoordinates(boxes, across, along)))
      return std::nullopt;
  }
  TensorMap &map = boxes.description;
  for (IndexExpr coordinate : boxes.coordinates) {
    IndexExpr size = countValues(coordinate), stride = strides[coordinate];
    bool isFirst = map.sizes.empty();
    if (!size || (isFirst ? stride != 1 : !stride.isMultipleOf(kVector)))
      return std::nullopt;
    boxes.required.append(
        {size - 1, kMostSize - size, stride, kMostStride - stride});
    map.sizes.push_back(size);
    if (!isFirst)
      map.strides.push_back(stride);
  }
  map.box = {kPanel, int32_t(boxes.lines)};
  map.box.resize(map.sizes.size(), 1);
  if (!llvm::all_of(boxes.required,
                    [&](IndexExpr c) { return e.canRequire(c); }))
    return std::nullopt;
  return boxes;
}

void Boxes::declare(Emitter &e) {
  for (IndexExpr condition : required)
    e.require(condition);
  map = e.addTensorMap(description);
}

Values Boxes::getCorner(Emitter &e, const Point &point) const {
  return llvm::map_to_vector(coordinates, [&](IndexExpr coordinate) {
    return e.index(point.resolve(coordinate), e.builder.getI32Type());
  });
}

/// Where a panel has the vector number `vector` of `line`.
static IndexExpr locate(Emitter &e, IndexExpr line, IndexExpr vector) {
  Type i32 = e.builder.getI32Type();
  Value place = e.apply<arith::XOrIOp>(e.index(line % kVector, i32),
                                       e.index(vector, i32));
  return line * kPanel +
         e.name(place, e.algebra.getConstant(kVector)) * kVector;
}

//===----------------------------------------------------------------------===//
// Factors
//===----------------------------------------------------------------------===//

PanelFactor::PanelFactor(Evaluator &evaluator, const Node *node,
                         const TileSide &side, const TileSide &depth)
    : evaluator(evaluator), e(evaluator.emitter), node(node), side(side),
      depth(depth), alongDepth(isAlong(node, depth.ranges, side.ranges)) {}

bool PanelFactor::plan(int64_t count) {
  sharers = count;
  boxes.reset();
  if (node->kind == Node::Load && !node->mask)
    boxes = Boxes::find(evaluator, node->source, node->exprs[0], getAcross(),
                        getAlong(), getAcross().size / sharers);
  return boxes.has_value();
}

void PanelFactor::allocate(int64_t count, bool isCopied) {
  stages = count;
  if (isCopied)
    boxes->declare(e);
  else
    alongDepth = true;
  scratch = e.allocate(node->type, stages * getStageSize(), /*panels=*/true);
}

Value PanelFactor::getAddress(IndexExpr position, IndexExpr offset) const {
  return e.index(position % stages * getStageSize() + offset,
                 e.builder.getI32Type());
}

void PanelFactor::load(const Point &batch, Ring &ring, IndexExpr position,
                       IndexExpr block) {
  auto [signals, signal] = ring.getFilled(position);
  int64_t own = getAcross().size / sharers;
  for (int64_t first = 0; first < getAlong().size; first += kPanel) {
    for (int64_t done = 0; done < own; done += boxes->lines) {
      IndexExpr line = block % sharers * own + done;
      Point point = getAlong().place(getAcross().place(batch, line),
                                     e.algebra.getConstant(first));
      Values corner = boxes->getCorner(e, point);
      e.create<kernel::LoadBoxOp>(
          boxes->map, corner, scratch,
          getAddress(position, first / kPanel * getPitch() + line * kPanel),
          signals, signal, sharers);
    }
  }
}

void PanelFactor::compute(const Point &batch, const Warpgroups &threads) {
  // The places before 4 are the schedules' own.
  auto meet = [&] {
    e.create<kernel::MeetOp>(e.index(4 + threads.group, e.builder.getI32Type()),
                             kGroupThreads);
  };
  int64_t width = countLanes(node, {}, depth.ranges.back(), 2 * kVector);
  meet();
  for (TileShare vector :
       shareTile(e, kGroupRows, depth.size, width,
                 threads.thread % kGroupThreads, kGroupThreads)) {
    IndexExpr line = threads.group * kGroupRows + vector.row, k = vector.column;
    Point point = depth.place(side.place(batch, line), k);
    Value value = e.selectWhere(point.getBounds(depth.ranges),
                                evaluator.evaluate(node, point),
                                e.builder.getZeroAttr(node->type));
    e.write(value,
            {scratch, k / kPanel * getPitch() +
                          locate(e, line, k % kPanel / kVector) + k % kVector});
  }
  e.create<kernel::PublishOp>();
  meet();
}

Values PanelFactor::multiply(IndexExpr position, const PanelFactor &lhs,
                             IndexExpr lhsPosition, IndexExpr group,
                             ValueRange sums) {
  Value left =
      lhs.getAddress(lhsPosition, group * (lhs.alongDepth ? kGroupRows * kPanel
                                                          : lhs.getPitch()));
  Value right = getAddress(position, e.algebra.getConstant(0));
  return e
      .create<kernel::MultiplyPanelsOp>(
          SmallVector<Type>(side.size / 2, e.builder.getF32Type()), lhs.scratch,
          left, /*pairs=*/ValueRange(), scratch, right, sums, depth.size,
          lhs.getPitch(), getPitch(), !lhs.alongDepth, !alongDepth)
      .getResults();
}

Values PanelFactor::multiply(IndexExpr position, ValueRange pairs,
                             ValueRange sums) {
  Value right = getAddress(position, e.algebra.getConstant(0));
  return e
      .create<kernel::MultiplyPanelsOp>(
          sums.getTypes(), /*lhs=*/Value(), /*lhsAddress=*/Value(), pairs,
          scratch, right, sums, depth.size, /*lhs_pitch=*/0, getPitch(),
          /*lhs_transposed=*/false, !alongDepth)
      .getResults();
}

//===----------------------------------------------------------------------===//
// Stores
//===----------------------------------------------------------------------===//

/// The rows of one subgroup.
static constexpr int64_t kLines = 16;

PanelStores::PanelStores(Evaluator &evaluator, ArrayRef<Store> stores,
                         const TileSide &rows, const TileSide &columns)
    : evaluator(evaluator), e(evaluator.emitter), rows(rows), columns(columns),
      all(stores) {
  constexpr size_t kMostBoxed = 4;
  for (const Store &store : stores) {
    std::optional<Boxes> boxes = Boxes::find(
        evaluator, store.target, store.address, rows, columns, kLines);
    if (boxes && boxed.size() < kMostBoxed)
      boxed.emplace_back(store, *boxes);
    else
      direct.push_back(store);
  }
}

void PanelStores::allocate(int64_t consumers) {
  for (auto &[store, boxes] : boxed)
    boxes.declare(e);
  if (!boxed.empty())
    scratch = e.allocate(e.builder.getI16Type(), consumers * kBytesPerGroup / 2,
                         /*panels=*/true);
}

void PanelStores::prefetch(const Point &batch, const Warpgroups &threads,
                           int64_t registers) {
  evaluator.prefetch(getValues(all),
                     getFragmentPatch(e, threads.thread, columns.size)
                         .place(batch, rows, columns),
                     registers);
}

void PanelStores::run(const Point &batch, const Warpgroups &threads) {
  Patch patch = getFragmentPatch(e, threads.thread, columns.size);
  IndexExpr subgroup = threads.thread / 32;
  Type i16 = e.builder.getI16Type();
  int64_t sent = 0, total = columns.size / kPanel * std::ssize(boxed);
  for (int64_t first = 0; first < columns.size; first += kPanel) {
    SmallVector<Point> points;
    for (IndexExpr column :
         ArrayRef(patch.columns).slice(first / kVector, kPanel / kVector))
      for (IndexExpr row : patch.rows)
        points.push_back(columns.place(rows.place(batch, row), column));
    evaluator.store(direct, points);

    for (auto &[store, boxes] : boxed) {
      Values pairs =
          llvm::map_to_vector(points, [&](const Point &point) -> Value {
            return e.create<arith::BitcastOp>(
                VectorType::get(2, i16),
                e.broadcast(evaluator.evaluate(store.value, point), 2));
          });
      // The two panels take turns, but each tile starts with the first.
      IndexExpr panel = (2 * subgroup + sent % 2) * (kLines * kPanel);
      e.create<kernel::AwaitStoresOp>(sent++ > 0 || total % 2 == 0);
      e.barrier(/*subgroup=*/true);
      for (auto [k, pair] : llvm::enumerate(pairs))
        e.write(pair,
                {scratch, panel +
                              locate(e, patch.rows[k % 2] % kLines,
                                     e.algebra.getConstant(int64_t(k) / 2)) +
                              patch.columns[0]});
      e.create<kernel::PublishOp>();
      e.barrier(/*subgroup=*/true);
      e.when({-threads.lane}, [&] {
        Point corner = columns.place(rows.place(batch, subgroup * kLines),
                                     e.algebra.getConstant(first));
        Value address = e.index(panel, e.builder.getI32Type());
        e.create<kernel::StoreBoxOp>(scratch, address, boxes.map,
                                     boxes.getCorner(e, corner));
      });
    }
  }
}

void PanelStores::finish() {
  if (!boxed.empty())
    e.create<kernel::AwaitStoresOp>(0);
}

} // namespace frit
