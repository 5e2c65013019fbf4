// Converts the body of each `kernel.entry` to a shader.
//
// This is one walk, not a set of conversion patterns, because few values keep
// their shape: a vector becomes its lanes, a buffer several variables, and what
// a loop carries lives in memory.

#include "conversions/KernelToSPIRV/Elementwise.h"
#include "conversions/KernelToSPIRV/Memory.h"
#include "conversions/KernelToSPIRV/Passes.h"
#include "conversions/KernelToSPIRV/Support.h"
#include "dialects/kernel/DeviceModule.h"
#include "passes/math/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace frit {
#define GEN_PASS_DEF_CONVERTKERNELTOSPIRV
#include "conversions/KernelToSPIRV/Passes.h.inc"
} // namespace frit

using namespace mlir;
using namespace frit;
using namespace frit::kernel;
using namespace frit::shader;

static int64_t countLanes(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getNumElements() : 1;
}

namespace {

class EntryConverter {
public:
  EntryConverter(ModuleOp device, EntryOp entry, const Target &target)
      : entry(entry), shader(device, entry, target) {}

  LogicalResult run() {
    bindArguments();
    convertOps(entry.getRegion().front());
    shader.finish();
    return success(!refused);
  }

private:
  /// One variable for each lane of some values.
  using Variables = SmallVector<Value>;

  void bindArguments();
  void convertOps(Block &block);
  void refuse(Operation *op);

  void convert(arith::ConstantOp op);
  void convert(vector::BroadcastOp op);
  void convert(vector::ExtractOp op);
  void convert(vector::FromElementsOp op);
  void convert(vector::ShuffleOp op);
  void convertElementwise(Operation *op);

  void convert(scf::IfOp op);
  void convert(scf::ForOp op);
  Variables makeVariables(TypeRange types);
  void storeAll(ValueRange values, const Variables &variables);
  void loadAll(const Variables &variables, ValueRange values);
  void convertBody(Block &block, const Variables &results);

  void convert(BlockIdOp op);
  void convert(ThreadIdOp op);
  void convert(SharedOp op);
  void convert(ReadOp op);
  void convert(WriteOp op);
  void convert(AtomicOp op);
  void convert(BarrierOp op);
  void convert(ShuffleOp op);
  void convert(FragmentZeroOp op);
  void convert(FragmentReadOp op);
  void convert(FragmentWriteOp op);
  void convert(MmaOp op);

  void set(Value value, Scalars converted) {
    lanes[value] = std::move(converted);
  }
  Scalar get(Value value, int64_t lane = 0) const {
    const Scalars &all = lanes.at(value);
    return all[all.size() == 1 ? 0 : lane];
  }
  Scalars getAll(ValueRange values) const;
  std::optional<Scalar> getMask(Value mask) const {
    return mask ? std::optional(get(mask)) : std::nullopt;
  }
  Address getAddress(Value address);
  Memory &getMemory(Value buffer) { return memories.find(buffer)->second; }

  EntryOp entry;
  Shader shader;
  DenseMap<Value, Scalars> lanes;
  /// A copy writes these as they came, and so need not wait for them sooner.
  DenseMap<Value, Scalars> wordsRead;
  DenseMap<Value, Memory> memories;
  Scalar firstBlock;
  /// Set once an error has been emitted. No further op is converted.
  bool refused = false;
};

} // namespace

Scalars EntryConverter::getAll(ValueRange values) const {
  Scalars all;
  for (Value value : values)
    all.append(lanes.at(value));
  return all;
}

void EntryConverter::bindArguments() {
  SmallVector<BlockArgument> scalars;
  SmallVector<unsigned> words;
  for (BlockArgument argument : entry.getArguments()) {
    if (auto buffer = dyn_cast<BufferType>(argument.getType())) {
      unsigned binding = memories.size();
      memories.try_emplace(
          argument, Memory::bind(shader, buffer.getElementType(), binding,
                                 entry.isWritten(argument.getArgNumber())));
    } else {
      scalars.push_back(argument);
      words.push_back(getPushWords(argument));
    }
  }
  words.push_back(1);
  bool pushed = 4 * llvm::sum_of(words) <= shader.target.pushConstantBytes;
  if (!pushed)
    shader.declareUniforms(memories.size(), scalars.size());
  shader.declarePushConstants(pushed ? words : ArrayRef(words).take_back());
  firstBlock = shader.loadPushConstant(pushed ? scalars.size() : 0, 1).front();
  shader.opaqueZero = firstBlock >> 31;

  for (auto [index, argument] : llvm::enumerate(scalars)) {
    if (argument.use_empty())
      continue;
    Type type = argument.getType();
    if (type.isIndex())
      type = shader.builder.getIntegerType(32 * words[index]);
    Scalars bits = pushed ? shader.loadPushConstant(index, words[index])
                          : shader.loadUniform(index, words[index]);
    set(argument, {type.getIntOrFloatBitWidth() < 32 ? truncateTo(bits[0], type)
                                                     : fromWords(bits, type)});
  }
}

void EntryConverter::convertOps(Block &block) {
  for (Operation &op : block) {
    if (refused || isa<scf::YieldOp>(op))
      return;
    shader.builder.setLoc(op.getLoc());
    llvm::TypeSwitch<Operation *>(&op)
        .Case<arith::ConstantOp, vector::BroadcastOp, vector::ExtractOp,
              vector::FromElementsOp, vector::ShuffleOp, scf::IfOp, scf::ForOp,
              BlockIdOp, ThreadIdOp, SharedOp, ReadOp, WriteOp, AtomicOp,
              BarrierOp, ShuffleOp, FragmentZeroOp, FragmentReadOp,
              FragmentWriteOp, MmaOp>([&](auto known) { convert(known); })
        .Default([&](Operation *other) { convertElementwise(other); });
  }
}

void EntryConverter::refuse(Operation *op) {
  InFlightDiagnostic error = op->emitOpError("has no form in a Vulkan shader");
  if (op->hasTrait<OpTrait::Elementwise>())
    error << ": run --widen-floats, --define-arith, --expand-math and "
             "--expand-casts first";
  refused = true;
}

//===----------------------------------------------------------------------===//
// Lanes
//===----------------------------------------------------------------------===//

void EntryConverter::convert(arith::ConstantOp op) {
  Scalars result;
  if (auto elements = dyn_cast<DenseElementsAttr>(op.getValue()))
    for (Attribute element : elements.getValues<Attribute>())
      result.push_back(convertConstant(shader, element));
  else if (isa<IntegerAttr, FloatAttr>(op.getValue()))
    result.push_back(convertConstant(shader, op.getValue()));
  else
    return refuse(op);
  set(op, result);
}

void EntryConverter::convert(vector::BroadcastOp op) {
  Scalars result;
  for (int64_t lane = 0; lane < countLanes(op.getType()); ++lane)
    result.push_back(get(op.getSource(), lane));
  set(op, result);
}

// A negative position, here and in a shuffle, may give any value.
void EntryConverter::convert(vector::ExtractOp op) {
  if (op.getStaticPosition().size() != 1)
    return refuse(op);
  int64_t lane = std::max<int64_t>(0, op.getStaticPosition().front());
  set(op, {get(op.getSource(), lane)});
}

void EntryConverter::convert(vector::FromElementsOp op) {
  set(op, getAll(op.getElements()));
}

void EntryConverter::convert(vector::ShuffleOp op) {
  Scalars both = getAll(op->getOperands()), result;
  for (int64_t lane : op.getMask())
    result.push_back(both[std::max<int64_t>(0, lane)]);
  set(op, result);
}

void EntryConverter::convertElementwise(Operation *op) {
  if (!op->hasTrait<OpTrait::Elementwise>() && !isa<CastOpInterface>(op))
    return refuse(op);
  for (int64_t lane = 0; lane < countLanes(op->getResult(0).getType());
       ++lane) {
    Scalars operands;
    for (Value operand : op->getOperands())
      operands.push_back(get(operand, lane));
    Scalars results = convertLane(op, operands);
    if (results.empty())
      return refuse(op);
    for (auto [result, converted] : llvm::zip_equal(op->getResults(), results))
      lanes[result].push_back(converted);
  }
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

EntryConverter::Variables EntryConverter::makeVariables(TypeRange types) {
  Variables variables;
  for (Type type : types) {
    auto fragment = dyn_cast<FragmentType>(type);
    Type held = fragment ? shader.getMatrixType(fragment)
                         : getHeldType(getElementTypeOrSelf(type));
    for (int64_t lane = 0; lane < countLanes(type); ++lane)
      variables.push_back(shader.makeVariable(held));
  }
  return variables;
}

void EntryConverter::storeAll(ValueRange values, const Variables &variables) {
  for (auto [variable, lane] : llvm::zip_equal(variables, getAll(values)))
    shader.store(variable, lane);
}

void EntryConverter::loadAll(const Variables &variables, ValueRange values) {
  const Value *next = variables.begin();
  for (Value value : values)
    for (int64_t lane = 0; lane < countLanes(value.getType()); ++lane)
      lanes[value].push_back(shader.load(*next++));
}

void EntryConverter::convertBody(Block &block, const Variables &results) {
  convertOps(block);
  if (!refused)
    storeAll(block.getTerminator()->getOperands(), results);
}

void EntryConverter::convert(scf::IfOp op) {
  Variables results = makeVariables(op.getResultTypes());
  auto ifTrue = [&] { convertBody(*op.thenBlock(), results); };
  auto ifFalse = [&] { convertBody(*op.elseBlock(), results); };
  shader.branch(get(op.getCondition()), ifTrue,
                op.elseBlock() ? Shader::Body(ifFalse) : nullptr);
  loadAll(results, op.getResults());
}

void EntryConverter::convert(scf::ForOp op) {
  Type type = op.getInductionVar().getType();
  if (!type.isInteger(32) && !type.isInteger(64))
    return refuse(op);
  Value counter = shader.makeVariable(type);
  Variables carried = makeVariables(op.getResultTypes());
  shader.store(counter, get(op.getLowerBound()));
  storeAll(op.getInitArgs(), carried);

  Scalar count, end = get(op.getUpperBound());
  shader.loop(
      [&] {
        count = shader.load(counter);
        return op.getUnsignedCmp() ? count < end : signedLess(count, end);
      },
      [&] {
        set(op.getInductionVar(), {count});
        loadAll(carried, op.getRegionIterArgs());
        convertBody(*op.getBody(), carried);
        shader.store(counter, count + get(op.getStep()));
      });
  loadAll(carried, op.getResults());
}

//===----------------------------------------------------------------------===//
// Device ops
//===----------------------------------------------------------------------===//

/// A binding spans less than 4 GiB, so every address that is used fits a word.
Address EntryConverter::getAddress(Value address) {
  if (address.getType().isInteger(64))
    return {shader::convert(get(address), shader.getWordsType(1))};
  APInt offset;
  auto sum = address.getDefiningOp<arith::AddIOp>();
  if (sum && matchPattern(sum.getRhs(), m_ConstantInt(&offset)))
    return {get(sum.getLhs()), static_cast<int32_t>(offset.getSExtValue())};
  return {get(address)};
}

void EntryConverter::convert(BlockIdOp op) {
  set(op, {firstBlock + shader.getGroupId()});
}

void EntryConverter::convert(ThreadIdOp op) { set(op, {shader.getThreadId()}); }

void EntryConverter::convert(SharedOp op) {
  memories.try_emplace(op, Memory::allocate(shader, op));
}

void EntryConverter::convert(ReadOp op) {
  Memory &memory = getMemory(op.getBuffer());
  Scalars words =
      memory.read(getAddress(op.getAddress()), getAccessBytes(op.getType()),
                  getMask(op.getMask()));
  wordsRead[op] = words;
  set(op, memory.unpack(words, countLanes(op.getType())));
}

void EntryConverter::convert(WriteOp op) {
  Memory &memory = getMemory(op.getBuffer());
  Value value = op.getValue();
  Scalars words = wordsRead.lookup(value);
  if (words.empty())
    words = memory.pack(getAll(value));
  memory.write(getAddress(op.getAddress()), words,
               getAccessBytes(value.getType()), getMask(op.getMask()));
}

void EntryConverter::convert(AtomicOp op) {
  getMemory(op.getBuffer())
      .combineAtomically(getAddress(op.getAddress()), op.getCombiner(),
                         get(op.getValue()));
}

void EntryConverter::convert(BarrierOp op) { shader.barrier(op.getWarp()); }

void EntryConverter::convert(ShuffleOp op) {
  // Shuffles of 64-bit integers are optional.
  Scalars words = toWords(get(op.getValue()));
  for (Scalar &word : words)
    word = shader.shuffleXor(word, op.getBits());
  set(op, {fromWords(words, op.getType())});
}

void EntryConverter::convert(FragmentZeroOp op) {
  set(op, {shader.zeroMatrix(op.getType())});
}

void EntryConverter::convert(FragmentReadOp op) {
  set(op, {getMemory(op.getBuffer())
               .readFragment(getAddress(op.getAddress()), op.getType(),
                             op.getStride(), op.getTransposed())});
}

void EntryConverter::convert(FragmentWriteOp op) {
  getMemory(op.getBuffer())
      .writeFragment(getAddress(op.getAddress()), get(op.getValue()),
                     op.getStride());
}

void EntryConverter::convert(MmaOp op) {
  set(op, {shader.multiplyMatrices(get(op.getLhs()), get(op.getRhs()),
                                   get(op.getSum()))});
}

//===----------------------------------------------------------------------===//
// The pass
//===----------------------------------------------------------------------===//

static void makeDeclaration(EntryOp entry) {
  int64_t scratchBytes = 0;
  for (SharedOp shared : entry.getOps<SharedOp>())
    scratchBytes += getSharedBytes(shared);
  entry.setScratchBytes(scratchBytes);
  entry.eraseBody();
  entry.setPrivate();
}

namespace {

struct ConvertKernelToSPIRV
    : frit::impl::ConvertKernelToSPIRVBase<ConvertKernelToSPIRV> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registerSPIRVDialect(registry);
  }

  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }

  static LogicalResult convert(ModuleOp module) {
    FailureOr<Target> target = Target::lookUp(module);
    if (failed(target))
      return failure();
    if (target->kind != Target::Vulkan)
      return emitError(module.getLoc())
             << "expected a Vulkan target, found " << target->str();

    ModuleOp device = kernel::createDeviceModule(module);
    for (EntryOp entry : module.getOps<EntryOp>()) {
      if (entry.isExternal())
        continue;
      if (failed(checkSupport(entry, *target)) ||
          failed(EntryConverter(device, entry, *target).run()))
        return failure();
      makeDeclaration(entry);
    }
    return success();
  }
};

} // namespace

void frit::addVulkanLoweringPasses(OpPassManager &passes) {
  addMathPasses(passes);
  passes.addPass(createConvertKernelToSPIRV());
}
