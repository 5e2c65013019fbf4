// Multiplies tiles by multiply-adds on each thread's registers.

#include "passes/schedule/tiles/Multiplier.h"

using namespace mlir;

namespace frit {

namespace {
class FmaMultiplier final : public Multiplier {
public:
  FmaMultiplier(Emitter &emitter, IndexExpr thread, const FmaLayout &layout)
      : Multiplier(emitter, thread), plan(layout) {}

  TileLayout getLayout(const SharedTile &right) override;
  LeftOperand hold(const Tile &tile, Type element, size_t number) override;
  bool holdsInShared() const override { return true; }
  Values zero(const SharedTile &right) override {
    TileLayout layout = getLayout(right);
    return Values(layout.size(),
                  e.zero(right.getType(), e.countLanes(layout.columns[0])));
  }
  Values resume(const Tile &tile) override { return tile.values; }
  Values multiply(const LeftOperand &left, const SharedTile &right,
                  Values sums) override;
  Tile finish(const SharedTile &right, const Values &sums, int64_t) override {
    return {getLayout(right), sums};
  }

private:
  int64_t countRowLanes() const {
    return std::min(plan.rowLanes, plan.grid.rows / plan.grid.down);
  }
  Values read(const SharedTile &tile, IndexExpr offset, IndexExpr first);
  void addOuterProduct(const SharedTile &left, const SharedTile &right,
                       IndexExpr k, Tile &sums);
  void addColumns(const SharedTile &left, const SharedTile &right,
                  IndexExpr first, Tile &sums);

  FmaLayout plan;
  SmallVector<Value, 2> held;
};
} // namespace

/// Neighbouring threads have neighbouring vectors, and the grid repeats.
TileLayout FmaMultiplier::getLayout(const SharedTile &right) {
  auto [rows, down, across] = plan.grid;
  if (across == 0)
    return Multiplier::getLayout(right);
  int64_t height = countRowLanes();
  int64_t width =
      right.isKMajor ? 1 : std::min(plan.columnLanes, right.size / across);
  TileLayout layout;
  for (int64_t first = 0; first < rows; first += down * height)
    for (int64_t k : llvm::seq(height))
      layout.rows.push_back(first + thread / across * height + k);
  for (int64_t first = 0; first < right.size; first += across * width)
    layout.columns.push_back(first + thread % across * width +
                             e.getLane(width));
  return layout;
}

LeftOperand FmaMultiplier::hold(const Tile &tile, Type element, size_t number) {
  while (held.size() <= number)
    held.push_back(e.allocate(element, plan.grid.rows * plan.getHeldPitch()));
  SharedTile left = {held[number],      e.algebra.getConstant(0),
                     plan.grid.rows,    plan.heldDepth,
                     /*isKMajor=*/true, plan.getHeldPitch()};
  tile.forEach([&](IndexExpr row, IndexExpr k, Value value) {
    e.write(e.convert(value, element), left.at(row, k));
  });
  return left;
}

/// The vector at `offset`, at each depth of the step that starts at `first`.
Values FmaMultiplier::read(const SharedTile &tile, IndexExpr offset,
                           IndexExpr first) {
  if (tile.isKMajor)
    return e.unpack(
        e.read(tile.at(offset, first + e.getLane(plan.depthLanes))));
  return llvm::map_to_vector(llvm::seq(plan.depthLanes), [&](int64_t k) {
    return e.read(tile.at(offset, first + k));
  });
}

/// Adds one depth of operands that are contiguous along the rows and columns.
/// The order matters: column by column, an H100 takes 8% longer.
void FmaMultiplier::addOuterProduct(const SharedTile &left,
                                    const SharedTile &right, IndexExpr k,
                                    Tile &sums) {
  int64_t height = countRowLanes();
  Values rights, lefts;
  for (IndexExpr column : sums.layout.columns)
    rights.push_back(e.read(right.at(column, k)));
  for (size_t i = 0; i < sums.layout.rows.size(); i += height)
    lefts.push_back(
        e.read(left.at(sums.layout.rows[i] + e.getLane(height), k)));
  for (int64_t i : llvm::seq(std::ssize(sums.layout.rows)))
    for (auto [sum, b] : llvm::zip_equal(sums.getRow(i), rights))
      sum = e.multiplyAdd(e.extract(lefts[i / height], i % height), b, sum);
}

/// Adds the depths from `first` on, of a left operand that is K-major. Only one
/// column of the right operand is in registers at a time.
void FmaMultiplier::addColumns(const SharedTile &left, const SharedTile &right,
                               IndexExpr first, Tile &sums) {
  SmallVector<Values> lefts;
  for (IndexExpr row : sums.layout.rows)
    lefts.push_back(read(left, row, first));
  for (auto [j, column] : llvm::enumerate(sums.layout.columns))
    for (auto [k, b] : llvm::enumerate(read(right, column, first)))
      for (auto [i, row] : llvm::enumerate(lefts))
        sums.getRow(i)[j] = e.multiplyAdd(row[k], b, sums.getRow(i)[j]);
}

Values FmaMultiplier::multiply(const LeftOperand &left, const SharedTile &right,
                               Values sums) {
  TileLayout layout = getLayout(right);
  auto step = [&](IndexExpr number, Values values) {
    Tile tile = {layout, std::move(values)};
    if (left.shared.isKMajor)
      addColumns(left.shared, right, number * plan.depthLanes, tile);
    else
      addOuterProduct(left.shared, right, number, tile);
    return tile.values;
  };
  return e.loop(e.algebra.getConstant(right.depth / plan.depthLanes),
                std::move(sums), step);
}

std::unique_ptr<Multiplier>
makeFmaMultiplier(Emitter &emitter, IndexExpr thread, const FmaLayout &layout) {
  return std::make_unique<FmaMultiplier>(emitter, thread, layout);
}

} // namespace frit
