// ResumableLoop a program's calls into launches.

#include "passes/schedule/Launches.h"

#include "passes/analysis/HostSizes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;

namespace frit {

static Value createMap(OpBuilder &builder, kernel::CallOp call,
                       const TensorMap &map, HostSizes &write) {
  auto writeAll = [&](ArrayRef<IndexExpr> exprs) {
    return llvm::map_to_vector(exprs, std::ref(write));
  };
  Value offset = write(map.offset);
  SmallVector<Value> sizes = writeAll(map.sizes);
  return kernel::MapTensorOp::create(
      builder, call.getLoc(), builder.getType<kernel::TensorMapType>(),
      call.getOperand(cast<BlockArgument>(map.buffer).getArgNumber()), offset,
      sizes, writeAll(map.strides), map.box);
}

/// Sizes are computed at `prologue`, and buffers allocated at `setup`.
static void launch(kernel::CallOp call, ArrayRef<Variant> candidates,
                   OpBuilder &prologue, OpBuilder &setup) {
  Location loc = call.getLoc();
  OpBuilder builder(call);
  for (const Variant &variant : candidates) {
    auto constant = [&](int64_t value) -> Value {
      return arith::ConstantIndexOp::create(prologue, loc, value);
    };
    auto writeAt = [&](OpBuilder &place) {
      return HostSizes(place, loc, [&](IndexExpr symbol) -> Value {
        const SizeArgument *size = llvm::find_if(
            variant.sizes, [&](auto &other) { return other.symbol == symbol; });
        return place.createOrFold<arith::FloorDivSIOp>(
            loc, call.getOperand(size->position),
            arith::ConstantIndexOp::create(place, loc, size->multiple));
      });
    };
    HostSizes write = writeAt(prologue);
    Value holds;
    auto require = [&](arith::CmpIPredicate predicate, Value a, Value b) {
      Value test = arith::CmpIOp::create(prologue, loc, predicate, a, b);
      holds = holds ? arith::AndIOp::create(prologue, loc, holds, test) : test;
    };
    for (auto [position, symbol, multiple] : variant.sizes)
      if (multiple != 1)
        require(arith::CmpIPredicate::eq, call.getOperand(position),
                write(symbol * multiple));
    for (IndexExpr bound : variant.bounds)
      require(arith::CmpIPredicate::sle, write(bound), constant(kMaxNarrow));
    for (IndexExpr condition : variant.required)
      require(arith::CmpIPredicate::sge, write(condition), constant(0));

    scf::IfOp guard;
    if (&variant != &candidates.back()) {
      guard = scf::IfOp::create(builder, loc, holds, /*withElseRegion=*/true);
      builder.setInsertionPoint(guard.thenYield());
    } else if (holds && isa<kernel::ProgramOp>(call->getParentOp())) {
      kernel::CheckOp::create(
          prologue, loc, holds,
          "the tensors of kernel " + call.getCallee().str() +
              " need 64-bit indices, which the target lacks",
          ValueRange());
    }
    auto allocate = [&](Type element, IndexExpr size) -> Value {
      return kernel::AllocOp::create(
          setup, loc, kernel::BufferType::get(element), writeAt(setup)(size));
    };
    Value partials;
    for (const auto &[entry, work] : variant.entries) {
      if (work.partials)
        partials = allocate(setup.getF32Type(), work.partials);
      SmallVector<Value> arguments(call.getArguments());
      if (partials)
        arguments.push_back(partials);
      for (const TensorMap &map : work.maps)
        arguments.push_back(createMap(builder, call, map, write));
      OpBuilder place = builder;
      if (work.launches) {
        auto loop = scf::ForOp::create(builder, loc, constant(0),
                                       write(work.launches), constant(1));
        place.setInsertionPointToStart(loop.getBody());
        arguments.push_back(loop.getInductionVar());
      }
      if (work.keptWords)
        arguments.push_back(allocate(setup.getI32Type(), work.keptWords));
      kernel::LaunchOp::create(place, loc, kernel::EntryOp(entry).getName(),
                               write(work.blocks), arguments);
    }
    if (guard)
      builder.setInsertionPoint(guard.elseYield());
  }
}

void launchKernels(kernel::ProgramOp program, const Variants &variants) {
  SmallVector<kernel::CallOp> calls;
  program.walk([&](kernel::CallOp call) { calls.push_back(call); });
  if (calls.empty())
    return;
  // Sizes and checks go before the first launch; but in a loop, where sizes may
  // change with the step, before the launch that needs them.
  auto markPlace = [](Operation *before) {
    OpBuilder builder(before);
    return OpBuilder(
        arith::ConstantIndexOp::create(builder, before->getLoc(), 0));
  };
  OpBuilder prologue =
      markPlace(program.getBody()->findAncestorOpInBlock(*calls.front()));
  for (kernel::CallOp call : calls) {
    OpBuilder sizes =
        call->getParentOp() == program ? prologue : markPlace(call);
    launch(call, variants.at(call.getCallee()), sizes, prologue);
    call.erase();
  }
  IRRewriter rewriter(program.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, program);
}

} // namespace frit
