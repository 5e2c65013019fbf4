// Lets a GPU's thread read a quantised factor in wide loads.

#include "passes/schedule/tiles/Patch.h"

#include "passes/analysis/Quantized.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit {

static constexpr int64_t kWordBytes = 4;

static bool holdsCodes(const Node *load) { return canHoldCodes(load->type); }

static SmallVector<const Node *>
findLoadsOfBoth(const Node *factor, const Ranges &side, const Ranges &depth) {
  return llvm::filter_to_vector(Formula::collect(factor), [&](auto *node) {
    return node->kind == Node::Load && node->dependsOnAny(side) &&
           node->dependsOnAny(depth);
  });
}

Value zeroBeyond(Emitter &e, const TileSide &depth, const Point &point,
                 const Node *factor, Value value) {
  // A load along the depth is masked beyond it, and so is zero there already.
  if (factor->kind == Node::Load && factor->dependsOn(depth.ranges.front()))
    return value;
  return e.selectWhere(point.getBounds(depth.ranges), value,
                       e.builder.getZeroAttr(getElementTypeOrSelf(value)));
}

/// How far the address of `load` moves over the first `steps` along `ranges`.
static double measureMove(const Node *load, const Ranges &ranges,
                          int64_t steps) {
  auto locate = [&](int64_t position) {
    return Point()
        .with(ranges, ranges[0].getAlgebra().getConstant(position))
        .resolve(load->exprs[0]);
  };
  return std::abs(estimate(locate(steps) - locate(0)));
}

bool isQuantized(const Node *factor, const Ranges &side, const Ranges &depth) {
  SmallVector<const Node *> loads = findLoadsOfBoth(factor, side, depth);
  auto isWholeTensorOfFloats = [&](const Node *load) {
    return !holdsCodes(load) && measureMove(load, side, 1) > 0 &&
           measureMove(load, depth, 1) > 0;
  };
  return llvm::any_of(loads, holdsCodes) &&
         llvm::none_of(loads, isWholeTensorOfFloats) &&
         (factor->kind != Node::Load || !holdsCodes(factor) ||
          kernel::getByteSize(factor->type) == 1);
}

bool hasCodesAlongK(const Node *factor, const Ranges &side,
                    const Ranges &depth) {
  // This many steps pass any word of codes.
  constexpr int64_t kSteps = 64;
  double lead = 0;
  for (const Node *load : findLoadsOfBoth(factor, side, depth))
    if (holdsCodes(load))
      lead +=
          measureMove(load, side, kSteps) - measureMove(load, depth, kSteps);
  return lead >= 0;
}

//===----------------------------------------------------------------------===//
// Planning
//===----------------------------------------------------------------------===//

Patch::Patch(Evaluator &evaluator, const Node *factor, const TileSide &side,
             const TileSide &depth, int64_t across, int64_t deep, bool isKMajor)
    : across(across), deep(deep), evaluator(&evaluator), factor(factor),
      side(&side), depth(&depth), isKMajor(isKMajor) {}

Point Patch::place(const Point &batch, IndexExpr offset, IndexExpr k,
                   IndexExpr lane) const {
  return depth->place(
      side->place(batch, offset + (isKMajor ? lane / deep : lane % across)),
      k + (isKMajor ? lane % deep : lane / across));
}

/// Which lanes the `conditions` leave, apart from those that hold in all lanes
/// or in none, which stay. Nothing if some condition is of neither kind.
std::optional<SmallVector<bool>> Patch::findActive(Conditions &conditions) {
  Emitter &e = evaluator->emitter;
  IndexExpr lane = e.getLane(across * deep);
  SmallVector<bool> active(across * deep, true);
  Conditions shared;
  for (IndexExpr condition : conditions) {
    std::optional<LanePattern> pattern = e.findPattern(condition);
    if (!pattern)
      return std::nullopt;
    auto isSettled = [&](int64_t offset) {
      IndexExpr own = pattern->first + offset;
      return own.isNegative() || own.isNonNegative();
    };
    if (llvm::all_of(pattern->offsets, isSettled)) {
      for (size_t k : llvm::seq(active.size()))
        active[k] &=
            !(pattern->first + pattern->offsets[k % pattern->offsets.size()])
                 .isNegative();
      continue;
    }
    // c >= 0 just where c / n >= 0.
    auto [least, most] = std::ranges::minmax(pattern->offsets);
    auto span = int64_t(llvm::bit_ceil<uint64_t>(most - least + 1));
    if (span > 1 && (condition / span).dependsOn(lane))
      return std::nullopt;
    shared.push_back(pattern->first);
  }
  conditions = shared;
  return active;
}

size_t Patch::addPiece(const Piece &piece) {
  auto *known = llvm::find_if(pieces, [&](const Piece &other) {
    return other.width == piece.width &&
           other.access.buffer == piece.access.buffer &&
           other.access.address == piece.access.address &&
           other.access.conditions == piece.access.conditions;
  });
  if (known == pieces.end())
    known = &pieces.emplace_back(piece);
  return known - pieces.begin();
}

/// Covers the elements that the lanes need by aligned pieces, which lie between
/// the first and the last of them. Returns how many, or nothing if the lanes
/// have no pattern.
std::optional<int64_t> Patch::plan(const Node *load, const Access &access) {
  Emitter &e = evaluator->emitter;
  Conditions conditions = access.conditions;
  std::optional<LanePattern> pattern = e.findPattern(access.address);
  std::optional<SmallVector<bool>> active = findActive(conditions);
  if (!pattern || !active)
    return std::nullopt;
  pattern->offsets.resize(active->size(), pattern->offsets[0]);
  std::map<int64_t, SmallVector<int64_t>> lanesAt;
  for (auto [lane, offset] : llvm::enumerate(pattern->offsets))
    if ((*active)[lane])
      lanesAt[offset].push_back(int64_t(lane));

  Sources &sources = loads.emplace_back(load, active->size()).second;
  int64_t bytes = kernel::getByteSize(load->type), count = 0;
  for (auto next = lanesAt.begin(); next != lanesAt.end(); ++count) {
    int64_t start = next->first;
    IndexExpr address = pattern->first + start;
    int64_t width = std::max<int64_t>(
        std::min(e.getAlignment(access.buffer, address), e.target.vectorBytes) /
            bytes,
        1);
    auto isUseful = [&] {
      return start + width - 1 <= lanesAt.rbegin()->first &&
             lanesAt.lower_bound(start + width / 2)->first < start + width;
    };
    while (!isUseful())
      width /= 2;
    size_t piece = addPiece(
        {load, next->second[0], width, {access.buffer, address, conditions}});
    for (; next != lanesAt.end() && next->first < start + width; ++next)
      for (int64_t lane : next->second)
        sources[lane] = {piece, next->first - start};
  }
  return count;
}

int64_t Patch::plan() {
  Emitter &e = evaluator->emitter;
  auto anywhere = [&](const TileSide &each, int64_t size) {
    return e.algebra.makeRange(ceilDiv(each.countAll(), size)) * size;
  };
  TileSide down = *side, along = *depth;
  down.first = anywhere(down, across);
  along.first = anywhere(along, deep);
  Patch probe(*evaluator, factor, down, along, across, deep, isKMajor);
  IndexExpr zero = e.algebra.getConstant(0);
  Point point = probe.place({}, zero, zero, e.getLane(across * deep));
  auto isPlaced = [&](IndexExpr range) { return point.places(range); };
  auto hasLanes = [&](const Node *node) {
    return llvm::any_of(node->ranges, [&](IndexExpr range) {
      return isPlaced(range) && e.findLane(point[range]);
    });
  };
  auto isIndexedByLane = [&](const Node *node) {
    return node && llvm::any_of(node->inputs, [&](const Node *input) {
             return input->kind == Node::Clamp && hasLanes(input);
           });
  };

  int64_t most = 1;
  for (const Node *load : Formula::collect(factor)) {
    if (load->kind != Node::Load || llvm::none_of(load->ranges, isPlaced))
      continue;
    Access access = {
        evaluator->getArgument(load->source), point.resolve(load->exprs[0]),
        point.getBounds(llvm::filter_to_vector(load->ranges, isPlaced))};
    if (load->mask)
      for (IndexExpr condition : load->mask->exprs)
        access.conditions.push_back(point.resolve(condition));
    // The evaluator takes any other load lane by lane. A codebook is read so in
    // a patch of any shape.
    std::optional<int64_t> count;
    if (!isIndexedByLane(load) && !isIndexedByLane(load->mask))
      count = plan(load, access);
    most = std::max(
        most, count.value_or(e.findLane(access.address) ? across * deep : 0));
  }
  return most;
}

Patch Patch::choose(Evaluator &evaluator, const Node *factor,
                    const TileSide &side, const TileSide &depth,
                    const Limits &limits) {
  // A load from global memory counts as this many writes to shared memory.
  constexpr double kLoadCost = 4;
  std::optional<Patch> best;
  double least = HUGE_VAL;
  for (int64_t size = limits.leastDeep; size <= limits.mostElements;
       size *= 2) {
    for (int64_t deep = std::min(size, limits.mostDeep);
         deep >= limits.leastDeep && size / deep <= limits.mostAcross;
         deep /= 2) {
      Patch patch(evaluator, factor, side, depth, size / deep, deep,
                  limits.isKMajor);
      int64_t run = limits.isKMajor ? deep : patch.across;
      double cost = kLoadCost * double(patch.plan()) / double(size) +
                    1 / double(std::min(run, limits.written));
      if (cost < least) {
        least = cost;
        best = std::move(patch);
      }
    }
  }
  return *best;
}

//===----------------------------------------------------------------------===//
// Emitting
//===----------------------------------------------------------------------===//

static int64_t countBytes(const Node *load, int64_t width) {
  return width * kernel::getByteSize(load->type);
}

int64_t Patch::countWords() const {
  int64_t words = 0;
  for (const Piece &piece : pieces)
    words +=
        llvm::divideCeilSigned(countBytes(piece.load, piece.width), kWordBytes);
  return words;
}

void Patch::load(const Point &batch, IndexExpr offset, IndexExpr k,
                 Values &loaded) const {
  Emitter &e = evaluator->emitter;
  for (const Piece &piece : pieces) {
    Access access = evaluator->locate(
        piece.load, place(batch, offset, k, e.algebra.getConstant(piece.lane)));
    access.address = access.address + e.getLane(piece.width);
    Value value = e.broadcast(e.read(access), piece.width);
    // LLVM would take bytes apart to carry them round a loop.
    if (int64_t words = countBytes(piece.load, piece.width) / kWordBytes;
        e.target.kind == Target::Cuda && words > 0 && words < piece.width &&
        piece.load->type.isInteger())
      value = e.create<vector::BitCastOp>(
          VectorType::get(words, e.builder.getI32Type()), value);
    loaded.push_back(value);
  }
}

void Patch::prefetch(const Point &batch, IndexExpr offset, IndexExpr k) const {
  Emitter &e = evaluator->emitter;
  for (const Piece &piece : pieces) {
    if (llvm::any_of(Formula::collect(piece.load), [](const Node *node) {
          return node->kind == Node::Clamp;
        }))
      continue;
    Access access = evaluator->locate(
        piece.load, place(batch, offset, k, e.algebra.getConstant(piece.lane)));
    e.when(access.conditions, [&] {
      e.create<kernel::PrefetchOp>(access.buffer,
                                   e.indices.emit(access.address));
    });
  }
}

Value Patch::evaluate(const Point &batch, IndexExpr offset, IndexExpr k,
                      ArrayRef<Value> &loaded, Type element) const {
  Emitter &e = evaluator->emitter;
  SmallVector<Values> elements;
  for (const Piece &piece : pieces) {
    Value value = loaded.consume_front();
    if (Emitter::getWidth(value) != piece.width)
      value = e.create<vector::BitCastOp>(
          VectorType::get(piece.width, piece.load->type), value);
    elements.push_back(e.unpack(value));
  }
  Point point = place(batch, offset, k, e.getLane(across * deep));
  for (const auto &[load, sources] : loads) {
    Values lanes = llvm::map_to_vector(sources, [&](auto source) {
      return source ? elements[source->first][source->second]
                    : e.zero(load->type);
    });
    evaluator->define(load, point,
                      llvm::all_equal(sources) ? lanes[0] : e.pack(lanes));
  }
  Value value = e.convert(evaluator->evaluate(factor, point), element);
  return e.broadcast(zeroBeyond(e, *depth, point, factor, value),
                     across * deep);
}

} // namespace frit
