// Turns a program's calls into launches.

#include "passes/schedule/Launches.h"

#include "dialects/kernel/Tables.h"
#include "passes/analysis/HostSizes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

#include <deque>

using namespace mlir;

namespace frit {

namespace {
/// Writes the launches of one variant for one call, or one row of a table.
class Launcher {
public:
  /// Sizes are computed at `prologue`, and buffers allocated at `setup`.
  Launcher(const Variant &variant, ValueRange operands, Location loc,
           OpBuilder &prologue, OpBuilder &setup)
      : operands(operands), variant(variant), loc(loc), prologue(prologue),
        setup(setup), sizes(writeAt(prologue)) {}

  Value write(IndexExpr size) { return sizes(fold(size)); }
  /// Whether `holds`, if that is not null, and the variant's assumptions hold.
  Value addAssumptions(Value holds);
  /// The arguments of the variant's next entry. Each is asked for once.
  SmallVector<Value> getArguments(OpBuilder &builder, const HostWork &work,
                                  ArrayRef<Value> workspaces = {});
  void launch(OpBuilder &builder);

private:
  Value constant(int64_t value) {
    return arith::ConstantIndexOp::create(prologue, loc, value);
  }
  const SizeArgument &findSize(IndexExpr symbol) const {
    return *llvm::find_if(variant.sizes,
                          [&](auto &size) { return size.symbol == symbol; });
  }
  IndexExpr fold(IndexExpr size) const;
  HostSizes writeAt(OpBuilder &place);
  Value allocate(Type element, IndexExpr size);
  Value createMap(OpBuilder &builder, const TensorMap &map);
  SmallVector<Value> pickArguments(const BitVector &omitted,
                                   ArrayRef<Value> workspaces) const;

  ValueRange operands;
  const Variant &variant;
  Location loc;
  OpBuilder &prologue, &setup;
  HostSizes sizes;
  /// What one entry has left for the next to add up.
  Value partials;
};
} // namespace

/// `size`, with the values of the arguments that are constants.
IndexExpr Launcher::fold(IndexExpr size) const {
  return size.substitute([&](IndexExpr symbol) {
    const SizeArgument &argument = findSize(symbol);
    std::optional<int64_t> value =
        getConstantIntValue(operands[argument.position]);
    return value ? symbol.getAlgebra().getConstant(*value) / argument.multiple
                 : symbol;
  });
}

HostSizes Launcher::writeAt(OpBuilder &place) {
  return {place, loc, [this, &place](IndexExpr symbol) -> Value {
            const SizeArgument &size = findSize(symbol);
            return place.createOrFold<arith::FloorDivSIOp>(
                loc, operands[size.position],
                arith::ConstantIndexOp::create(place, loc, size.multiple));
          }};
}

Value Launcher::addAssumptions(Value holds) {
  auto require = [&](arith::CmpIPredicate predicate, Value a, Value b) {
    Value test = prologue.createOrFold<arith::CmpIOp>(loc, predicate, a, b);
    holds =
        holds ? prologue.createOrFold<arith::AndIOp>(loc, holds, test) : test;
  };
  for (auto [position, symbol, multiple] : variant.sizes)
    if (multiple != 1)
      require(arith::CmpIPredicate::eq, operands[position],
              write(symbol * multiple));
  for (IndexExpr bound : variant.bounds)
    require(arith::CmpIPredicate::sle, write(bound), constant(kMaxNarrow));
  for (IndexExpr condition : variant.required)
    require(arith::CmpIPredicate::sge, write(condition), constant(0));
  return holds;
}

Value Launcher::allocate(Type element, IndexExpr size) {
  return kernel::AllocOp::create(setup, loc, kernel::BufferType::get(element),
                                 writeAt(setup)(fold(size)));
}

Value Launcher::createMap(OpBuilder &builder, const TensorMap &map) {
  auto writeAll = [&](ArrayRef<IndexExpr> exprs) {
    return llvm::map_to_vector(exprs, [&](IndexExpr e) { return write(e); });
  };
  Value offset = write(map.offset);
  SmallVector<Value> extents = writeAll(map.sizes),
                     strides = writeAll(map.strides),
                     lower = writeAll(map.lower);
  return kernel::MapTensorOp::create(
      builder, loc, builder.getType<kernel::TensorMapType>(),
      operands[cast<BlockArgument>(map.buffer).getArgNumber()], offset, extents,
      strides, lower, writeAll(map.upper), map.box, map.steps);
}

SmallVector<Value> Launcher::getArguments(OpBuilder &builder,
                                          const HostWork &work,
                                          ArrayRef<Value> workspaces) {
  if (work.partials)
    partials = allocate(setup.getF32Type(), work.partials);
  SmallVector<Value> arguments(operands);
  llvm::append_range(arguments, workspaces);
  if (partials)
    arguments.push_back(partials);
  for (const TensorMap &map : work.maps)
    arguments.push_back(createMap(builder, map));
  return arguments;
}

/// What an entry of a sequence takes of the kernel's operands and `workspaces`.
SmallVector<Value> Launcher::pickArguments(const BitVector &omitted,
                                           ArrayRef<Value> workspaces) const {
  SmallVector<Value> all(operands), picked;
  llvm::append_range(all, workspaces);
  for (unsigned position : llvm::seq(omitted.size()))
    if (!omitted[position])
      picked.push_back(all[position]);
  return picked;
}

void Launcher::launch(OpBuilder &builder) {
  for (const auto &[condition, message] : variant.checks) {
    Value holds =
        arith::CmpIOp::create(prologue, loc, arith::CmpIPredicate::sge,
                              write(condition), constant(0));
    kernel::CheckOp::create(builder, loc, holds, message, ValueRange());
  }
  SmallVector<Value> workspaces;
  for (auto [element, size] : variant.workspaces)
    workspaces.push_back(allocate(element, size));
  for (const auto &[entry, work] : variant.entries) {
    SmallVector<Value> arguments =
        variant.isSequence()
            ? pickArguments(variant.omittedArguments.at(entry), workspaces)
            : getArguments(builder, work, workspaces);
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
}

/// Whether each entry of `variant` is launched once, and has room for the
/// arguments of all rows.
static bool canHaveTables(const Variant &variant) {
  if (variant.isSequence())
    return false;
  return llvm::all_of(variant.entries, [&](const auto &each) {
    kernel::EntryOp entry = each.first;
    int64_t bytes = kernel::kSlotBytes;
    for (Type type : entry.getArgumentTypes())
      bytes += isa<kernel::TensorMapType>(type) ? kernel::kMapBytes
                                                : kernel::kSlotBytes;
    return !each.second.launches && !each.second.keptWords &&
           bytes * int64_t(variant.rows) <= kernel::kMostParameterBytes;
  });
}

/// A row has whole clusters and whole spans, so those stay within their rows.
static void launchTable(OpBuilder &builder, Location loc, kernel::EntryOp entry,
                        const HostWork &work, std::deque<Launcher> &rows,
                        OpBuilder &prologue) {
  entry->setAttr(kernel::kTableAttr,
                 builder.getI64IntegerAttr(std::ssize(rows)));
  SmallVector<Value> firstBlocks, operands;
  SmallVector<SmallVector<Value>> arguments;
  Value blocks = arith::ConstantIndexOp::create(prologue, loc, 0);
  for (Launcher &row : rows) {
    firstBlocks.push_back(blocks);
    blocks = prologue.createOrFold<arith::AddIOp>(loc, blocks,
                                                  row.write(work.blocks));
    arguments.push_back(row.getArguments(builder, work));
  }
  for (auto [row, argument] : kernel::listLaunchOperands(entry))
    operands.push_back(argument ? arguments[row][*argument] : firstBlocks[row]);
  kernel::LaunchOp::create(builder, loc, entry.getName(), blocks, operands);
}

static void launch(kernel::CallOp call, ArrayRef<Variant> candidates,
                   OpBuilder &prologue, OpBuilder &setup) {
  Location loc = call.getLoc();
  OpBuilder builder(call);
  auto fallbacks = call->getAttrOfType<IntegerAttr>(kFallbacksAttr);
  SmallVector<Operation *> others;
  for (Operation *op = call;
       fallbacks && std::ssize(others) < fallbacks.getInt();)
    others.push_back(op = op->getNextNode());
  for (const Variant &variant : candidates) {
    size_t width = call.getNumOperands() / variant.rows;
    std::deque<Launcher> rows;
    Value holds;
    for (size_t row : llvm::seq(variant.rows))
      holds = rows.emplace_back(variant,
                                call.getOperands().slice(row * width, width),
                                loc, prologue, setup)
                  .addAssumptions(holds);

    scf::IfOp guard;
    if (&variant != &candidates.back() || fallbacks) {
      guard = scf::IfOp::create(builder, loc, holds, /*withElseRegion=*/true);
      builder.setInsertionPoint(guard.thenYield());
    } else if (holds) {
      kernel::CheckOp::create(
          prologue, loc, holds,
          "the tensors of kernel " + call.getCallee().str() +
              " need 64-bit indices, which the target lacks",
          ValueRange());
    }
    if (rows.size() > 1 && canHaveTables(variant))
      for (const auto &[entry, work] : variant.entries)
        launchTable(builder, loc, entry, work, rows, prologue);
    else
      for (Launcher &row : rows)
        row.launch(builder);
    if (guard)
      builder.setInsertionPoint(guard.elseYield());
  }
  for (Operation *op : others)
    op->moveBefore(builder.getBlock()->getTerminator());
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
