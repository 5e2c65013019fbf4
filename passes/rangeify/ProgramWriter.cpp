// Turns a function of `kernel.region`s into a `kernel.program` and its kernels.

#include "passes/rangeify/ProgramWriter.h"

#include "dialects/axis/Dropping.h"
#include "dialects/kernel/Tables.h"
#include "passes/analysis/GroupFormula.h"
#include "passes/fusion/Donation.h"
#include "passes/fusion/Storage.h"
#include "passes/rangeify/ProgramSignature.h"
#include "passes/rangeify/Report.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace frit {

ProgramWriter::ProgramWriter(func::FuncOp function, SizeAnalysis &sizes,
                             const Target &target, SymbolTable &symbols,
                             FaultList &faults)
    : function(function), sizes(sizes), target(target), symbols(symbols),
      faults(faults),
      program(createProgram(function, sizes.getSignature(), target)),
      prologue(function.getContext()), calls(function.getContext()),
      writeSize(prologue, function.getLoc(),
                [this](IndexExpr symbol) { return writeSymbol(symbol); }) {
  prologue.setInsertionPointToEnd(program->getBody());
  calls.setInsertionPointToEnd(&callBlock);
  for (auto [tensor, buffer] :
       llvm::zip_equal(function.getArguments(), program->getArguments()))
    buffers[tensor] = buffer;
  for (OpOperand &result : function.front().getTerminator()->getOpOperands())
    resultPositions[result.get()] = result.getOperandNumber();
  for (Value argument : function.getArguments())
    if (getParameter(argument)->donated)
      spare.push_back(argument);
}

//===----------------------------------------------------------------------===//
// The signature and the checks
//===----------------------------------------------------------------------===//

const Parameter *ProgramWriter::getParameter(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value);
      argument && argument.getOwner() == &function.front())
    return &sizes.getSignature().arguments[argument.getArgNumber()];
  auto found = resultPositions.find(value);
  return found == resultPositions.end()
             ? nullptr
             : &sizes.getSignature().results[found->second];
}

std::string ProgramWriter::getName(Value value) {
  if (const Parameter *parameter = getParameter(value))
    return parameter->name;
  return "tmp" +
         std::to_string(
             temporaries.try_emplace(value, temporaries.size()).first->second);
}

Value ProgramWriter::writeSymbol(IndexExpr symbol) {
  const SizeAnalysis::Source &source = sizes.getSource(symbol);
  if (source.kind == SizeAnalysis::Source::Sum)
    return writeSize(source.sum);
  Value argument = buffers.at(source.value);
  Location loc = argument.getLoc();
  Type index = prologue.getIndexType();
  if (source.kind == SizeAnalysis::Source::Extent)
    return kernel::DimOp::create(prologue, loc, index, argument, source.axis);
  if (source.kind == SizeAnalysis::Source::Stride)
    return kernel::StrideOp::create(prologue, loc, index, argument,
                                    source.axis);
  if (argument.getType().isIndex())
    return argument;
  return arith::IndexCastOp::create(prologue, loc, index, argument);
}

void ProgramWriter::writeCheck(const SizeAnalysis::Requirement &requirement) {
  auto [lhs, rhs, equal, op, what] = requirement;
  Location loc = op->getLoc();
  SmallVector<Value> values = {writeSize(lhs), writeSize(rhs)};
  Value holds = arith::CmpIOp::create(prologue, loc,
                                      equal ? arith::CmpIPredicate::eq
                                            : arith::CmpIPredicate::sle,
                                      values[0], values[1]);
  std::string message = describeSource(loc, op->getName().getStringRef());
  // An assertion's truth value, written as a size, would tell nobody anything.
  if (isa<kernel::CheckOp>(op) && !equal && lhs == 1) {
    message += llvm::formatv(": {0}", what);
    values.clear();
  } else {
    message += llvm::formatv(" needs {0} {1} {2} ({3})", sizes.describe(lhs),
                             equal ? "==" : "<=", sizes.describe(rhs), what);
  }
  kernel::CheckOp::create(prologue, loc, holds, message, values);
}

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

Value ProgramWriter::createResult(Value tensor, unsigned position,
                                  Value donor) {
  auto writeAll = [&](const Shape &exprs) {
    return llvm::map_to_vector(exprs, std::ref(writeSize));
  };
  SmallVector<Value> extents = writeAll(sizes.getShape(tensor));
  SmallVector<Value> strides = writeAll(sizes.getStrides(tensor));
  return buffers[tensor] = kernel::ResultOp::create(
             prologue, tensor.getLoc(), getBufferType(tensor.getType()),
             position, extents, strides, donor);
}

Value ProgramWriter::getBuffer(Value tensor) {
  if (Value buffer = buffers.lookup(tensor))
    return buffer;
  if (Value container = containers.lookup(tensor)) {
    Value buffer = getBuffer(container);
    return buffers[tensor] = buffer;
  }
  Value donor = buffers.lookup(donors.lookup(tensor));
  if (auto found = resultPositions.find(tensor); found != resultPositions.end())
    return createResult(tensor, found->second, donor);
  if (donor)
    return buffers[tensor] = donor;
  Location loc = tensor.getLoc();
  if (ElementsAttr elements; matchPattern(tensor, m_Constant(&elements)))
    return buffers[tensor] = kernel::ConstantOp::create(
               prologue, loc, getBufferType(tensor.getType()), elements);
  Value size =
      writeSize(capacities.lookup_or(tensor, sizes.countElements(tensor)));
  return buffers[tensor] = kernel::AllocOp::create(
             prologue, loc, getBufferType(tensor.getType()), size);
}

/// What a GPU's kernels may assume of the buffer that `tensor` lies in.
int64_t ProgramWriter::getGpuAlignment(Value tensor) {
  while (Value container = containers.lookup(tensor))
    tensor = container;
  const Parameter *parameter = getParameter(tensor);
  return parameter ? std::min(getAlignment(*parameter, target), kGpuAlignment)
                   : kGpuAlignment;
}

Value ProgramWriter::getStatus() {
  if (!status)
    status =
        kernel::StatusOp::create(prologue, function.getLoc(),
                                 kernel::BufferType::get(prologue.getI32Type()),
                                 prologue.getArrayAttr({}));
  status.setMessagesAttr(prologue.getArrayAttr(faults.messages));
  status.setChecks(faults.checks);
  return status;
}

/// Returns the status code with which a kernel is to report `clamp`'s fault,
/// or 0 if it is to report none.
unsigned ProgramWriter::addFault(const Node *clamp) {
  std::string message = describeSource(clamp->loc, "a view");
  DictionaryAttr check = clamp->attributes;
  if (check && check.contains(kDropAttr)) {
    // Every clamp takes the status word, which must have a message.
    faults.messages.push_back(prologue.getStringAttr(message));
    return 0;
  }
  if (check)
    message += ": " + check.getAs<StringAttr>("message").str();
  else
    message +=
        " has an index outside 0 to " + sizes.describe(clamp->exprs[0] - 1);
  StringAttr text = prologue.getStringAttr(message);
  // Kernels that each compute a view again stay equal if they share its code.
  if (auto *known = llvm::find(faults.messages, text);
      !check && known != faults.messages.end())
    return known - faults.messages.begin() + 1;
  if (check && !check.contains("out_of_range"))
    faults.checks.push_back(int32_t(faults.messages.size()));
  faults.messages.push_back(text);
  return faults.messages.size();
}

/// The `spare` arguments, with first those that `store` most likely updates:
/// those that it reads, and that the fewest other stores read.
static SmallVector<Value> rankDonors(const Formula &formula, const Store &store,
                                     ArrayRef<Value> spare) {
  auto getSources = [](const Store &each) {
    llvm::SmallDenseSet<Value> sources;
    for (const Node *node : Formula::collect(each.value))
      if (node->kind == Node::Load)
        sources.insert(node->source);
    return sources;
  };
  llvm::SmallDenseMap<Value, size_t> readers;
  for (Value source : getSources(store))
    readers[source] = 0;
  for (const Store &each : formula.stores)
    for (Value source : getSources(each))
      if (auto found = readers.find(source); found != readers.end())
        found->second += 1;
  SmallVector<Value> ranked, others;
  for (Value argument : spare) {
    if (!readers.contains(argument)) {
      others.push_back(argument);
      continue;
    }
    auto *place = llvm::partition_point(
        ranked, [&](Value v) { return readers[v] <= readers[argument]; });
    ranked.insert(place, argument);
  }
  ranked.append(others);
  return ranked;
}

/// A donated argument that the result in `store` can overwrite: one that no
/// later kernel reads, and that this one reads only where it is about to write.
Value ProgramWriter::findDonor(kernel::RegionOp region, const Formula &formula,
                               const Store &store) {
  const Parameter *result = getParameter(store.target);
  if (!result || spare.empty() || formula.time || formula.hasTotals() ||
      !formula.getReductions().empty() || buffers.contains(store.target) ||
      donors.contains(store.target) ||
      llvm::is_contained(llvm::make_second_range(containers), store.target))
    return {};
  std::vector<const Node *> nodes = formula.getNodes();
  // On a CPU, a call that fails leaves no wrong value in an argument.
  auto isClamp = [](const Node *node) { return node->kind == Node::Clamp; };
  if (!target.isGpu() && llvm::any_of(nodes, isClamp))
    return {};
  for (Value argument : rankDonors(formula, store, spare)) {
    const Parameter &parameter = *getParameter(argument);
    if (!mayTakeOver(sizes.getSignature(), *result, parameter) ||
        getAlignment(parameter, target) < getAlignment(*result, target) ||
        sizes.getShape(argument) != sizes.getShape(store.target) ||
        sizes.getStrides(argument) != sizes.getStrides(store.target))
      continue;
    bool readLater = llvm::any_of(argument.getUsers(), [&](Operation *user) {
      return region->isBeforeInBlock(
          function.front().findAncestorOpInBlock(*user));
    });
    bool readElsewhere = llvm::any_of(nodes, [&](const Node *node) {
      return node->source == argument && node->exprs[0] != store.address;
    });
    if (!readLater && !readElsewhere) {
      llvm::erase(spare, argument);
      return argument;
    }
  }
  return {};
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

KernelArguments ProgramWriter::collectArguments(kernel::RegionOp region,
                                                const Formula &formula) {
  KernelArguments arguments;
  DenseSet<Value> loaded;
  for (const Node *node : formula.getNodes()) {
    if (node->kind == Node::Load)
      loaded.insert(node->source);
    if (node->kind == Node::Clamp)
      arguments.faults[node] = addFault(node);
  }
  SetVector<Value> tensors;
  region.walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (loaded.contains(operand))
        tensors.insert(operand);
  });
  for (const Store &store : formula.stores) {
    Value donor = findDonor(region, formula, store);
    tensors.insert(donor ? donor : store.target);
    if (donor) {
      arguments.inPlace[store.target] = donor;
      createResult(store.target, resultPositions.at(store.target),
                   buffers.at(donor));
    }
  }
  arguments.tensors.assign(tensors.begin(), tensors.end());
  arguments.collectScalars(formula);
  return arguments;
}

/// Puts `kernel` into the module, unless an equal one is there.
kernel::FuncOp ProgramWriter::addKernel(kernel::FuncOp kernel) {
  llvm::hash_code hash = hash_value(kernel.getFunctionType());
  kernel.getRegion().walk([&](Operation *op) {
    hash = llvm::hash_combine(hash, op->getName(), op->hashProperties());
  });
  for (auto [key, known] : llvm::make_range(kernels.equal_range(hash))) {
    if (isSameKernel(known, kernel)) {
      kernel.erase();
      return known;
    }
  }
  // The name must be an identifier in PTX and in object files.
  std::string name = function.getName().take_front(64).str();
  for (char &c : name)
    c = llvm::isAlnum(c) ? c : '_';
  if (name.empty() || !llvm::isAlpha(name.front()))
    name = "k" + name;
  kernel.setName(name + "_" + std::to_string(kernels.size()));
  symbols.insert(kernel, function->getIterator());
  kernels.emplace(hash, kernel);
  return kernel;
}

void ProgramWriter::countWork(kernel::FuncOp kernel, kernel::RegionOp region,
                              const Formula &formula) {
  SmallVector<IndexExpr> loops;
  for (auto scan = region->getParentOfType<axis::ScanOp>(); scan;
       scan = scan->getParentOfType<axis::ScanOp>())
    loops.push_back(sizes.getShape(scan.getInputs()[0])[scan.getAxis()]);
  work.addCall(kernel, region, formula,
               countBytes(formula, sizes, /*isBrief=*/false), loops);
}

/// Adds to each report what depends on all the calls of its kernel.
LogicalResult ProgramWriter::completeReports() {
  std::optional<work::Least> least;
  if (Attribute given = function->getAttr(work::Least::kName)) {
    least = work::Least::fromAttribute(given);
    if (!least)
      return emitError(function.getLoc(), "expected the attribute '")
             << work::Least::kName << "' as --count-work writes it, found "
             << given;
  }
  auto texts = work.describe(least ? &*least : nullptr);
  for (auto &[op, all] : sources) {
    auto kernel = cast<kernel::FuncOp>(op);
    kernel::ReportAttr report = kernel.getReportAttr();
    kernel.setReportAttr(kernel::ReportAttr::get(
        report.getContext(), prologue.getArrayAttr(all.getArrayRef()),
        report.getFormula(),
        prologue.getStringAttr(report.getBytes().getValue() + "\n" + texts[op]),
        report.getBoundary(), {}, {}));
  }
  return success();
}

LogicalResult ProgramWriter::writeRegion(kernel::RegionOp region) {
  if (region.getNumResults() == 0 || aliases.contains(region))
    return success();
  auto [formula, refusal] = buildFormula(region, sizes, target.int64);
  if (!formula)
    return emitError(region.getLoc(), "these ops cannot be one kernel: ")
           << refusal;
  if (formula->stores.empty())
    return success();

  KernelArguments arguments = collectArguments(region, *formula);
  SmallVector<Value> operands;
  for (Value tensor : arguments.tensors)
    operands.push_back(getBuffer(tensor));
  if (!arguments.faults.empty())
    operands.push_back(getStatus());
  if (std::ssize(operands) > target.maxBuffers)
    return emitError(region.getLoc(), "this needs a kernel with ")
           << operands.size() << " buffers, and the target's max_buffers is "
           << target.maxBuffers;
  for (IndexExpr size : arguments.sizes)
    operands.push_back(writeSizeOfStep(size));
  for (Value scalar : arguments.scalars)
    operands.push_back(buffers.at(scalar));

  kernel::FuncOp kernel = writeKernel(*formula, arguments, region.getLoc());
  // A CPU reads vectors from any address.
  if (target.isGpu())
    for (auto [position, tensor] : llvm::enumerate(arguments.tensors))
      kernel.setArgAttr(position, kernel::kAlignAttr,
                        prologue.getI64IntegerAttr(getGpuAlignment(tensor)));
  kernel = addKernel(kernel);
  if (!kernel.getReportAttr())
    kernel.setReportAttr(makeReport(
        region, *formula, sizes, [&](Value value) { return getName(value); }));
  collectSources(region, sources[kernel]);
  countWork(kernel, region, *formula);
  auto call = kernel::CallOp::create(calls, region.getLoc(), kernel.getName(),
                                     operands);
  for (Value result : region.getResults())
    if (auto whole = wholes.find(result); whole != wholes.end())
      call->setAttr(kernel::kWholeAttr, calls.getI64IntegerAttr(whole->second));
  return success();
}

LogicalResult ProgramWriter::checkOp(Operation *op) {
  if (auto scan = dyn_cast<axis::ScanOp>(op))
    return success(llvm::all_of(*scan.getBody(), [&](Operation &inner) {
      return succeeded(checkOp(&inner));
    }));
  // Sizes and scalars are computed where they are used.
  bool touchesTensors =
      llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>) ||
      llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TensorType>);
  if (isa<kernel::RegionOp, kernel::CheckOp, axis::YieldOp, func::ReturnOp,
          tensor::DimOp>(op) ||
      isStoredInPieces(op) || (isMemoryEffectFree(op) && !touchesTensors))
    return success();
  if (ElementsAttr elements; matchPattern(op, m_Constant(&elements)))
    return success();
  InFlightDiagnostic error = emitError(op->getLoc())
                             << "'" << op->getName() << "' cannot be compiled";
  if (op->getName().getDialectNamespace() == "fused")
    return error << ": run --unfuse first";
  if (isa<scf::IfOp, scf::WhileOp>(op))
    return error << ": run --outline-subgraphs first";
  return error << ": Frit has no rule for it. Lower it to 'linalg' on tensors, "
                  "or to the fused, pw, view or axis dialect";
}

LogicalResult ProgramWriter::writeBlock(Block &block) {
  for (Operation &op : block) {
    if (auto region = dyn_cast<kernel::RegionOp>(op);
        region && failed(writeRegion(region)))
      return failure();
    if (auto scan = dyn_cast<axis::ScanOp>(op); scan && failed(writeLoop(scan)))
      return failure();
  }
  return success();
}

LogicalResult ProgramWriter::write() {
  for (Operation &op : function.front())
    if (failed(checkOp(&op)))
      return failure();
  for (const SizeAnalysis::Requirement &requirement : sizes.getRequirements())
    writeCheck(requirement);
  for (Operation &op : function.front())
    if (failed(layOutResults(&op)))
      return failure();
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto scan = dyn_cast<axis::ScanOp>(op))
      layOutLoop(scan);
    if (isStoredInPieces(op))
      layOutPieces(op);
    auto region = dyn_cast<kernel::RegionOp>(op);
    if (region)
      shareMemory(region);
    return region ? WalkResult::skip() : WalkResult::advance();
  });
  if (failed(writeBlock(function.front())) || failed(completeReports())) {
    callBlock.clear();
    return failure();
  }
  for (Value result : function.front().getTerminator()->getOperands())
    getBuffer(result);

  Block *body = program->getBody();
  body->getOperations().splice(body->end(), callBlock.getOperations());
  Block::iterator place = std::next(function->getIterator());
  symbols.erase(function);
  symbols.insert(program.release(), place);
  return success();
}

} // namespace frit
