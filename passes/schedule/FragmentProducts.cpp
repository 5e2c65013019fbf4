// Products of tiles on matrix units, whose factors and results are patches.

#include "passes/schedule/FragmentProducts.h"

#include "passes/schedule/GpuTiles.h"

using namespace mlir;
using frit::kernel::FragmentRole;

namespace frit {

int64_t FragmentProducts::countScratchBytes(const Target &target,
                                            int64_t rows) {
  // Sums of 32 bits pass through it, and factors of 16.
  return target.kind == Target::Cuda ? 0 : rows * kExchangePitch * (4 + 2);
}

/// Where one of this thread's four pairs of a fragment is, or else its corner.
Access FragmentProducts::getExchange(Type element, int64_t pair) {
  Value &scratch = exchanges[element];
  if (!scratch)
    scratch = e.allocate(element, rows * kExchangePitch);
  if (pair < 0)
    return {scratch, thread / e.target.subgroupSize * kSide * kExchangePitch};
  Patch patch = getFragmentPatch(e, thread, kSide);
  return {scratch,
          patch.rows[pair % 2] * kExchangePitch + patch.columns[pair / 2]};
}

Values FragmentProducts::pack(const Values &patch, FragmentRole role,
                              Type element) {
  auto type = kernel::FragmentType::get(element.getContext(), role, element);
  Values pairs = toFragmentOrder(patch), fragments;
  for (Value &pair : pairs)
    pair = e.convert(pair, element);
  for (ArrayRef<Value> own = pairs; !own.empty(); own = own.drop_front(4)) {
    if (e.target.kind == Target::Cuda) {
      fragments.push_back(e.create<kernel::FragmentPackOp>(
          type, e.pack(e.unpack(own.take_front(4)))));
      continue;
    }
    e.barrier(/*subgroup=*/true);
    for (int64_t pair : llvm::seq(4))
      e.write(own[pair], getExchange(element, pair));
    e.barrier(/*subgroup=*/true);
    Access corner = getExchange(element, -1);
    fragments.push_back(e.create<kernel::FragmentReadOp>(
        type, corner.buffer, e.index(corner.address, e.builder.getI32Type()),
        kExchangePitch, /*transposed=*/false));
  }
  return fragments;
}

Values FragmentProducts::unpack(const Values &fragments) {
  Type f32 = e.builder.getF32Type();
  Values pairs;
  for (Value fragment : fragments) {
    if (e.target.kind == Target::Cuda) {
      Value all =
          e.create<kernel::FragmentUnpackOp>(VectorType::get(8, f32), fragment);
      for (int64_t pair : llvm::seq(4))
        pairs.push_back(e.slice(all, 2 * pair, 2));
      continue;
    }
    Access corner = getExchange(f32, -1);
    e.barrier(/*subgroup=*/true);
    e.create<kernel::FragmentWriteOp>(
        fragment, corner.buffer,
        e.index(corner.address, e.builder.getI32Type()), kExchangePitch);
    e.barrier(/*subgroup=*/true);
    for (int64_t pair : llvm::seq(4))
      pairs.push_back(e.read(getExchange(f32, pair)));
  }
  return toPatchOrder(pairs);
}

Values FragmentProducts::multiply(const Values &left, const StagedFactor &right,
                                  IndexExpr stage, Values sums) {
  if (sums.empty())
    sums.assign(right.side.size / kSide,
                e.create<kernel::FragmentZeroOp>(kernel::FragmentType::get(
                    e.builder.getContext(), FragmentRole::Sum,
                    e.builder.getF32Type())));
  for (auto [k, a] : llvm::enumerate(left))
    for (auto [j, sum] : llvm::enumerate(sums))
      sum = e.create<kernel::FragmentMultiplyOp>(
          sum.getType(), a,
          right.readFragment(FragmentRole::Rhs, stage,
                             e.algebra.getConstant(int64_t(j) * kSide),
                             int64_t(k) * kSide),
          sum);
  return unpack(sums);
}

} // namespace frit
