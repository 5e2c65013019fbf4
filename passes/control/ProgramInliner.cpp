// Writes the body of a `control.func` into a program, with its calls inlined.

#include "passes/control/Linker.h"

#include "dialects/common/Verify.h"
#include "passes/rangeify/ProgramSignature.h"
#include "passes/support/Dataflow.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace frit::control {

ProgramInliner::ProgramInliner(const Linkage &linkage,
                               ImplicitLocOpBuilder &builder,
                               ArrayRef<Held> arguments,
                               std::optional<ArrayRef<Held>> results,
                               Value status)
    : linkage(linkage), builder(builder), results(results), status(status) {
  for (auto [argument, given] :
       llvm::zip_equal(FuncOp(linkage.function).getArguments(), arguments))
    held[argument] = given;
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

/// The types of the variables that stand for `values` in a program.
static SmallVector<Type> flattenTypes(ValueRange values) {
  SmallVector<Type> types;
  for (Value value : values) {
    auto tensor = dyn_cast<RankedTensorType>(value.getType());
    types.push_back(tensor ? getBufferType(tensor) : value.getType());
    if (tensor)
      types.append(tensor.getNumDynamicDims(),
                   IndexType::get(value.getContext()));
  }
  return types;
}

SmallVector<Value> ProgramInliner::flatten(ValueRange values) {
  SmallVector<Value> flat;
  for (Value value : values) {
    flat.push_back(held.at(value).value);
    flat.append(held.at(value).extents);
  }
  return flat;
}

void ProgramInliner::bind(ValueRange values, ValueRange flat) {
  for (Value value : values) {
    size_t count = flattenTypes(value).size();
    held[value] = {flat.front(), flat.slice(1, count - 1)};
    flat = flat.drop_front(count);
  }
}

Value ProgramInliner::getExtent(Value tensor, int64_t axis) {
  RankedTensorType type = getTensorType(tensor);
  if (type.isDynamicDim(axis))
    return held.at(tensor).extents[type.getDynamicDimIndex(axis)];
  return arith::ConstantIndexOp::create(builder, type.getDimSize(axis));
}

/// What a rehearsal has in the place of a buffer that takes no room.
Value ProgramInliner::getNothing(Type buffer) {
  return AcquireOp::create(builder, buffer,
                           arith::ConstantIndexOp::create(builder, 0));
}

Value ProgramInliner::acquire(Type buffer, Value bytes) {
  return holdsMemory() ? AcquireOp::create(builder, buffer, bytes)
                       : getNothing(buffer);
}

void ProgramInliner::release(Value buffer) {
  if (holdsMemory() && !buffer.getDefiningOp<kernel::ResultOp>())
    ReleaseOp::create(builder, buffer);
}

//===----------------------------------------------------------------------===//
// Calls
//===----------------------------------------------------------------------===//

/// The caller has allocated the result for the extents that the rehearsal gave.
void ProgramInliner::checkExtents(Value tensor, ArrayRef<Value> extents,
                                  unsigned position) {
  RankedTensorType type = getTensorType(tensor);
  for (int64_t axis : llvm::seq(type.getRank())) {
    if (!type.isDynamicDim(axis))
      continue;
    Value found = extents[type.getDynamicDimIndex(axis)];
    Value expected =
        (*results)[position].extents[type.getDynamicDimIndex(axis)];
    std::string message = llvm::formatv(
        "the size of a result may not depend on data: result '{0}' needs the "
        "same extent {1} whichever way the branches and loops go",
        linkage.signature.results[position].name, axis);
    kernel::CheckOp::create(builder,
                            arith::CmpIOp::create(builder,
                                                  arith::CmpIPredicate::eq,
                                                  expected, found),
                            message, ValueRange{expected, found});
  }
}

/// Returns the buffer for one result of a subgraph.
Value ProgramInliner::placeResult(CallOp call, kernel::ResultOp result,
                                  const IRMapping &mapping) {
  OpResult tensor = call->getResult(result.getPosition());
  Held own;
  for (auto [axis, size] : llvm::enumerate(result.getSizes()))
    if (getTensorType(tensor).isDynamicDim(axis))
      own.extents.push_back(mapping.lookup(size));

  auto destination = linkage.destinations.find(tensor);
  if (Value donor = linkage.getDonor(tensor)) {
    own.value = held.at(donor).value;
  } else if (destination == linkage.destinations.end()) {
    Value bytes = arith::ConstantIndexOp::create(
        builder, kernel::getByteSize(getElementTypeOrSelf(tensor)));
    for (Value size : result.getSizes())
      bytes = builder.createOrFold<arith::MulIOp>(bytes, mapping.lookup(size));
    own.value = acquire(result.getType(), bytes);
  } else if (isRehearsal()) {
    own.value = getNothing(result.getType());
  } else {
    own.value = (*results)[destination->second].value;
    if (linkage.fetches)
      checkExtents(tensor, own.extents, destination->second);
  }
  return (held[tensor] = own).value;
}

void ProgramInliner::writeCall(CallOp call) {
  if (linkage.dropped.contains(call))
    return bind(call.getResults(), flatten(call.getOperands()));
  kernel::ProgramOp program = linkage.callees.at(call).program;
  IRMapping mapping;
  SetVector<Value> spent;
  for (auto [argument, operand] :
       llvm::zip_equal(program.getArguments(), call.getOperands())) {
    mapping.map(argument, held.at(operand).value);
    if (program.getArgAttr(argument.getArgNumber(), Signature::kDonated))
      spent.insert(held.at(operand).value);
  }

  for (Operation &op : *program.getBody()) {
    if (auto dim = dyn_cast<kernel::DimOp>(op)) {
      unsigned position = cast<BlockArgument>(dim.getArgument()).getArgNumber();
      mapping.map(dim, getExtent(call.getOperand(position), dim.getAxis()));
    } else if (auto result = dyn_cast<kernel::ResultOp>(op)) {
      mapping.map(result, placeResult(call, result, mapping));
      spent.remove(mapping.lookup(result.getResult()));
    } else if (auto workspace = dyn_cast<kernel::WorkspaceOp>(op)) {
      Value buffer =
          acquire(workspace.getType(), mapping.lookup(workspace.getBytes()));
      mapping.map(workspace, buffer);
      spent.insert(buffer);
    } else if (auto word = dyn_cast<kernel::StatusOp>(op)) {
      mapping.map(word, status);
    } else if (!isRehearsal() || isHostArithmetic(&op) ||
               isa<kernel::StrideOp>(op) ||
               (isa<kernel::CheckOp>(op) && !hasGuessed)) {
      builder.clone(op, mapping);
    }
  }
  for (Value buffer : spent)
    release(buffer);
}

//===----------------------------------------------------------------------===//
// Branches and loops
//===----------------------------------------------------------------------===//

/// A rehearsal takes the first branch, and no trip of a loop.
void ProgramInliner::writeFetch(FetchOp fetch) {
  if (!isRehearsal()) {
    Value buffer = held.at(fetch.getSource()).value;
    return bind(fetch.getResult(),
                Value(FetchOp::create(builder, fetch.getType(), buffer)));
  }
  hasGuessed = true;
  bool guess =
      llvm::none_of(fetch->getUsers(), llvm::IsaPred<scf::ConditionOp>);
  bind(fetch.getResult(),
       Value(arith::ConstantIntOp::create(builder, guess, 1)));
}

void ProgramInliner::writeBranch(Operation *op) {
  auto branch = scf::IfOp::create(
      builder, flattenTypes(op->getResults()), held.at(op->getOperand(0)).value,
      /*addThenBlock=*/false, /*addElseBlock=*/false);
  OpBuilder::InsertionGuard guard(builder);
  for (auto [from, to] :
       llvm::zip_equal(op->getRegions(), branch->getRegions())) {
    if (from.empty())
      continue;
    builder.createBlock(&to);
    scf::YieldOp::create(builder, writeBlock(from.front()));
  }
  bind(op->getResults(), branch.getResults());
}

void ProgramInliner::writeLoop(Operation *op) {
  // A later trip comes after the guesses of an earlier one.
  hasGuessed |= support::holds<FetchOp>(op);
  auto source = cast<scf::WhileOp>(op);
  auto loop =
      scf::WhileOp::create(builder, flattenTypes(op->getResults()),
                           flatten(op->getOperands()), nullptr, nullptr);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(loop.getBeforeBody());
  bind(source.getBeforeArguments(), loop.getBeforeArguments());
  SmallVector<Value> passed = writeBlock(*source.getBeforeBody());
  scf::ConditionOp::create(builder, passed.front(),
                           ArrayRef(passed).drop_front());
  builder.setInsertionPointToEnd(loop.getAfterBody());
  bind(source.getAfterArguments(), loop.getAfterArguments());
  scf::YieldOp::create(builder, writeBlock(*source.getAfterBody()));
  bind(op->getResults(), loop.getResults());
}

void ProgramInliner::writeOp(Operation *op) {
  builder.setLoc(op->getLoc());
  if (auto call = dyn_cast<CallOp>(op))
    return writeCall(call);
  if (auto fetch = dyn_cast<FetchOp>(op))
    return writeFetch(fetch);
  if (isa<ReleaseOp>(op))
    return release(held.at(op->getOperand(0)).value);
  if (isa<scf::IfOp>(op))
    return writeBranch(op);
  if (isa<scf::WhileOp>(op))
    return writeLoop(op);
  if (std::optional<int64_t> axis = getAskedAxis(op))
    return bind(op->getResults(), getExtent(op->getOperand(0), *axis));
  Operation *arithmetic = builder.insert(op->clone());
  arithmetic->setOperands(flatten(op->getOperands()));
  bind(op->getResults(), arithmetic->getResults());
}

/// Returns what stands for the operands of the terminator.
SmallVector<Value> ProgramInliner::writeBlock(Block &block) {
  for (Operation &op : block.without_terminator())
    writeOp(&op);
  return flatten(block.getTerminator()->getOperands());
}

SmallVector<Value> ProgramInliner::write() {
  return llvm::filter_to_vector(
      writeBlock(*FuncOp(linkage.function).getBody()),
      [](Value value) { return value.getType().isIndex(); });
}

} // namespace frit::control
