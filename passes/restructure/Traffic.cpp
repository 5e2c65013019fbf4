// What a kernel's accesses to memory cost, by the layouts of its tensors.

#include "passes/restructure/Traffic.h"

#include "passes/analysis/Online.h"
#include "passes/fusion/CostModel.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/product/Product.h"
#include "passes/schedule/tiles/Patch.h"

using namespace mlir;

namespace frit {

/// The fewest elements that fill a vector.
static constexpr double kShortestRun = 8;

/// The cost of each byte of a factor that is read in runs which are misaligned,
/// in runs which shift with a window and are masked, or element by element.
static constexpr double kMisaligned = 0.5, kShifted = 1.5, kGathered = 3;
/// The same on a GPU that has TMA and wgmma: for runs that threads must load,
/// and for aligned ones that only mma.sync can take.
static constexpr double kByThreads = 1.25, kOnMma = 1;
/// The same for masked runs that are shorter than a vector. Each lane then
/// works out its own run and its own mask.
static constexpr double kFragmented = 8;
/// The cost of each byte that a GPU moves element by element, in a kernel that
/// holds whole rows and so cannot transpose them.
static constexpr double kScattered = 8;
/// The cost of each byte of a kernel whose vectors lie across its rows, when it
/// could have kept a row on chip; and of a product whose vectors lie along its
/// pixels, so that its tiles end in the middle of runs.
static constexpr double kAcrossRows = 0.25;

Traffic::Positions Traffic::number(ArrayRef<IndexExpr> some) {
  return llvm::map_to_vector<4>(some, [&](IndexExpr range) -> size_t {
    if (!llvm::is_contained(ranges, range))
      ranges.push_back(range);
    return llvm::find(ranges, range) - ranges.begin();
  });
}

double Traffic::getExtent(size_t range) const {
  return estimate(frit::getExtent(ranges[range]));
}

double Traffic::count(const Positions &some) const {
  double points = 1;
  for (size_t range : some)
    points *= getExtent(range);
  return points;
}

/// Of a convolution's two sets of ranges, one has the pixels, and the other the
/// channels and the taps. Without its longest range, the second is the smaller.
bool Traffic::hasPixels(const Positions &some, const Positions &others) const {
  auto countRest = [&](const Positions &set) {
    double longest = 1;
    for (size_t range : set)
      longest = std::max(longest, getExtent(range));
    return count(set) / longest;
  };
  return some.size() > 1 && countRest(some) > countRest(others);
}

/// Whether `address` moves by one element in each short period of `range`. A
/// CPU then takes vectors along each phase.
static bool hasPhases(IndexExpr address, IndexExpr range) {
  return llvm::any_of(llvm::seq<int64_t>(2, 5), [&](int64_t period) {
    return address.substitute(range, range + period) - address == 1;
  });
}

Traffic::Access Traffic::describe(Value tensor, IndexExpr address,
                                  ArrayRef<IndexExpr> varying, Type type,
                                  LookUp lookUp) const {
  const Layouts *layouts = lookUp(tensor);
  Access access = {tensor,
                   layouts,
                   {},
                   estimate(address.getAlgebra().countPoints(varying)) *
                       double(kernel::getByteSize(type)),
                   /*isMasked=*/false};
  for (const Shape &strides : layouts->strides) {
    IndexExpr placed = address.substitute([&](IndexExpr symbol) {
      const IndexExpr *found = llvm::find(layouts->symbols, symbol);
      return found == layouts->symbols.end()
                 ? IndexExpr()
                 : strides[found - layouts->symbols.begin()];
    });
    access.strides.push_back(llvm::map_to_vector<8>(ranges, [&](IndexExpr r) {
      bool isWholeDepth = depth.size() == 1 && r == ranges[depth[0]];
      if (isWholeDepth ? runsAlong(placed, r) : isContiguous(placed, r))
        return 1.0;
      std::optional<IndexExpr> stride = placed.getStride(r);
      if (!stride && !target.isGpu() && depth.empty() && hasPhases(placed, r))
        return 1.0;
      if (stride && *stride == 0)
        return 0.0;
      return stride && stride->getRanges().empty()
                 ? std::max(std::abs(estimate(*stride)), 2.0)
                 : HUGE_VAL;
    }));
  }
  return access;
}

/// Whether the mask of `load` is the margin of windows: it varies with the
/// rows, and with a reduction's taps.
static bool hasWindows(const Formula &formula, const Node *load) {
  return llvm::any_of(formula.getReductions(), [&](const Node *reduction) {
    return load->mask->dependsOnAny(reduction->exprs) &&
           load->mask->dependsOnAny(formula.rows);
  });
}

Traffic::Traffic(const Formula &formula, LookUp lookUp, const Target &target,
                 bool allowsTf32)
    : target(target) {
  // A loop within a row can have vectors only along its last range.
  auto addLoop = [&](ArrayRef<IndexExpr> loop) {
    if (Positions own = number(loop);
        !own.empty() && getExtent(own.back()) >= kShortestRun)
      alongLoops.push_back(own.back());
  };
  std::optional<MatrixProduct> product = matchProduct(formula);
  bool isOnline = hasNestedReductions(formula);
  Positions rows = number(formula.rows);
  DenseMap<const Node *, const MatrixProduct::Operand *> operandOf;
  if (product) {
    depth = number(product->depth);
    isStencil = hasNarrowGroups(*product, target);
    cannotTranspose =
        allowsTf32 && target.warpgroups && product->lhs.node->type.isF32();
    for (const MatrixProduct::Operand *each : {&product->lhs, &product->rhs}) {
      lanes.append(number(each->ranges));
      for (const Node *node : Formula::collect(each->node))
        operandOf[node] = each;
    }
    Positions left = number(product->lhs.ranges),
              right = number(product->rhs.ranges);
    if (left.size() > right.size())
      std::swap(left, right);
    if (left.size() == 1 && right.size() > 2 && !hasPixels(depth, right))
      acrossRows = right;
  } else if (isOnline) {
    for (const Store &store : formula.stores)
      addLoop(store.ranges);
  } else {
    lanes = rows;
    for (const Node *reduction : formula.getReductions())
      addLoop(reduction->exprs);
    for (const Store &store : formula.stores) {
      addLoop(store.ranges);
      if (!store.ranges.empty()) {
        acrossRows = rows;
        apartRate = target.isGpu() ? kScattered : 1;
      }
    }
  }

  for (const Store &store : formula.stores) {
    Ranges varying = formula.rows;
    varying.append(store.ranges);
    accesses.push_back(describe(store.target, store.address, varying,
                                store.value->type, lookUp));
  }
  for (const Node *node : formula.getNodes()) {
    if (node->kind != Node::Load ||
        (isOnline && llvm::none_of(formula.stores, [&](const Store &store) {
           return node->dependsOnAny(store.ranges);
         })))
      continue;
    Access access = describe(node->source, node->exprs[0], node->ranges,
                             node->type, lookUp);
    const MatrixProduct::Operand *own = operandOf.lookup(node);
    // A GPU's threads take codes and their scales in patches, however they lie.
    bool isInPatches = own && target.isGpu() && own->node != node &&
                       isQuantized(own->node, own->ranges, product->depth);
    if (!own || isInPatches || !node->dependsOnAny(product->depth) ||
        !node->dependsOnAny(own->ranges)) {
      access.bytes = own ? 0 : std::min(access.bytes, access.layouts->bytes);
      if (!product && node->mask && hasWindows(formula, node))
        access.masked = number(node->mask->ranges);
      accesses.push_back(access);
      continue;
    }
    // A factor is read again for each tile of the other one.
    const Ranges &other =
        (own == &product->lhs ? product->rhs : product->lhs).ranges;
    double tile = target.isGpu() ? 128 : 512;
    access.bytes *=
        std::ceil(estimate(formula.getAlgebra().countPoints(other)) / tile);
    access.isMasked = node->mask != nullptr;
    if (node->mask)
      access.masked = number(node->mask->ranges);
    access.side = number(own->ranges);
    factors.push_back(access);
  }
}

/// Vectors along a window's axis are misaligned, and masked at the line's ends.
/// A CPU minds that only in lines of a few vectors.
double Traffic::rateSliding(size_t range) const {
  constexpr double kShortLine = 48;
  return target.isGpu() || getExtent(range) < kShortLine ? kShifted : 0;
}

/// Each access has its vectors along those of `some` on which it depends.
double Traffic::estimateAlong(const Positions &some) const {
  double cost = 0;
  for (const Access &access : accesses) {
    std::optional<size_t> layout = access.layouts->chosen;
    double rate = 0;
    for (size_t range : some) {
      bool isApart = layout && access.strides[*layout][range] > 1;
      bool slides = layout && llvm::is_contained(access.masked, range);
      rate = std::max(rate, (isApart ? apartRate
                                     : llvm::is_contained(acrossRows, range) *
                                           kAcrossRows) +
                                slides * rateSliding(range));
    }
    cost += access.bytes * rate;
  }
  return cost;
}

/// A product orders the ranges of each side as its first store does.
bool Traffic::isInnermostOfSide(size_t range, const Positions &side) const {
  const Access &store = accesses.front();
  std::optional<size_t> layout = store.layouts->chosen;
  return !layout || llvm::none_of(side, [&](size_t other) {
    return store.strides[*layout][other] < store.strides[*layout][range];
  });
}

/// Whether TMA can load runs along `inner`, of a depth that has several ranges.
/// Its boxes cannot slide along their rows, nor span two runs.
bool Traffic::suitsTma(const Access &factor, size_t layout,
                       size_t inner) const {
  const Strides &strides = factor.strides[layout];
  double run = getExtent(inner);
  for (size_t next : llvm::reverse(depth))
    if (next != inner && strides[next] == run &&
        !llvm::is_contained(factor.masked, next))
      run *= getExtent(next);
  return llvm::count(strides, 1.0) == 1 && std::fmod(run, kShortestRun) == 0 &&
         fillsBoxes(run) && llvm::none_of(factors, [&](const Access &each) {
           return llvm::is_contained(each.masked, inner);
         });
}

/// Whether a CPU can pack `factor` as a left operand along its channels, though
/// the depth ends in its taps.
bool Traffic::hasOuterTaps(const Access &factor, size_t layout,
                           size_t inner) const {
  const Access &store = accesses.front();
  auto isColumns = [&](size_t range) {
    return store.layouts->chosen &&
           store.strides[*store.layouts->chosen][range] == 1;
  };
  double channels = getExtent(depth.front());
  return !target.isGpu() && inner == depth.back() &&
         factor.strides[layout][depth.front()] == 1 &&
         channels >= kShortestRun &&
         count(depth) <= channels * double(getMostOuterTaps(target)) &&
         llvm::none_of(factor.side, isColumns);
}

/// The cost of each byte of `factor` in `layout`, if `inner` is the innermost
/// range of the depth.
double Traffic::rateFactor(const Access &factor, size_t layout,
                           size_t inner) const {
  const Strides &strides = factor.strides[layout];
  // Its threads lie along the groups, and not along the windows.
  if (isStencil && llvm::count(strides, 1.0) != 1)
    return kGathered;
  if (isStencil)
    return strides[inner] == 1 || factor.side.size() == 1 ? 0 : kMisaligned;
  auto runsOn = [&](size_t range, const Positions &among) {
    return llvm::any_of(among, [&](size_t next) {
      return next != range && strides[next] == getExtent(range);
    });
  };
  auto countMasked = [&](const Positions &some) {
    return count(llvm::filter_to_vector<4>(some, [&](size_t range) {
      return llvm::is_contained(factor.masked, range);
    }));
  };
  if (strides[inner] == 1) {
    if (depth.size() == 1)
      return 0;
    if (getExtent(inner) >= kShortestRun ||
        (!target.isGpu() &&
         fillsVectors(getExtent(inner), getCpuLanes(target))) ||
        (runsOn(inner, depth) && !factor.isMasked))
      return target.warpgroups && !suitsTma(factor, layout, inner) ? kByThreads
                                                                   : 0;
    if (factor.isMasked && llvm::count(strides, 1.0) == 1)
      return kFragmented;
  }
  if (hasOuterTaps(factor, layout, inner))
    return 0;
  for (size_t range : factor.side) {
    if (strides[range] != 1 ||
        !(count(depth) >= kLongDepth || isInnermostOfSide(range, factor.side)))
      continue;
    // Where the depth runs over pixels, a whole run shares one mask. A CPU's
    // chunk of them may be only a few lines.
    bool sumsPixels =
        hasPixels(depth, factor.side) ||
        (!target.isGpu() && countMasked(depth) > countMasked(factor.side));
    bool hasMaskedLanes =
        sumsPixels ? llvm::is_contained(factor.masked, range) : factor.isMasked;
    if (llvm::count(strides, 1.0) > 1 ||
        (hasMaskedLanes && factor.side.size() > 1))
      return kShifted;
    bool missesBoxes = target.warpgroups && depth.size() > 1 && !sumsPixels &&
                       factor.side.size() > 1 && !fillsBoxes(getExtent(range));
    if ((cannotTranspose && !sumsPixels) || missesBoxes)
      return kOnMma;
    bool isAligned = std::fmod(strides[inner], kShortestRun) == 0;
    return isAligned || factor.side.size() == 1 ? 0 : kMisaligned;
  }
  return kGathered;
}

Traffic::Plan Traffic::planFactors(size_t inner) const {
  Plan plan;
  for (const Access &factor : factors) {
    const Layouts &layouts = *factor.layouts;
    if (!layouts.chosen)
      continue;
    double least = factor.bytes * rateFactor(factor, *layouts.chosen, inner);
    std::optional<size_t> copy;
    for (size_t layout : llvm::seq<size_t>(1, layouts.strides.size())) {
      // A copy reads, writes and transposes.
      double cost = 3 * layouts.bytes + CostModel::getLaunchCost(target) +
                    factor.bytes * rateFactor(factor, layout, inner);
      if (cost < least)
        std::tie(least, copy) = std::pair(cost, layout);
    }
    plan.cost += least;
    if (copy)
      plan.copies.emplace_back(factor.tensor, *copy);
  }
  return plan;
}

Traffic::Plan Traffic::plan() const {
  Plan best;
  for (size_t position : llvm::reverse(llvm::seq(depth.size()))) {
    Plan plan = planFactors(depth[position]);
    plan.depth = position;
    if (!best.depth || plan.cost < best.cost)
      best = plan;
  }
  double least = lanes.empty() || !alongLoops.empty()
                     ? estimateAlong(alongLoops)
                     : HUGE_VAL;
  for (size_t range : lanes)
    least = std::min(least, estimateAlong({range}));
  best.cost += least;
  return best;
}

} // namespace frit
