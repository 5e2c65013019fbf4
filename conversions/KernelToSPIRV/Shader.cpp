// Builds the parts of a `spirv.module` that are not arithmetic.
//
// Modules are SPIR-V 1.3, which every Vulkan 1.1 driver takes. Cooperative
// matrices demand the Vulkan memory model; all else keeps the GLSL one, which
// needs no optional feature.

#include "conversions/KernelToSPIRV/Shader.h"

#include "conversions/KernelToSPIRV/Passes.h"

#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVOps.h"

using namespace mlir;
using namespace mlir::spirv;
using namespace frit;
using namespace frit::shader;
using frit::shader::Scalar;

void frit::registerSPIRVDialect(DialectRegistry &registry) {
  registry.insert<SPIRVDialect>();
}

static bool contains(Operation *root, function_ref<bool(Operation *)> matches) {
  auto stopAtMatch = [&](Operation *op) {
    return matches(op) ? WalkResult::interrupt() : WalkResult::advance();
  };
  return root->walk(stopAtMatch).wasInterrupted();
}

static bool makesFragment(Operation *op) {
  return llvm::any_of(op->getResultTypes(),
                      llvm::IsaPred<kernel::FragmentType>);
}

bool shader::usesSubgroups(kernel::EntryOp entry) {
  return contains(entry, [](Operation *op) {
    auto barrier = dyn_cast<kernel::BarrierOp>(op);
    return isa<kernel::ShuffleOp>(op) || makesFragment(op) ||
           (barrier && barrier.getWarp());
  });
}

Shader::Shader(mlir::ModuleOp device, kernel::EntryOp entry,
               const Target &target)
    : target(target), builder(entry.getLoc(), entry.getContext()), entry(entry),
      subgroups(target.subgroupSize > 1 && usesSubgroups(entry)),
      matrices(contains(entry, makesFragment)) {
  builder.setInsertionPointToEnd(device.getBody());
  auto created = spirv::ModuleOp::create(builder, AddressingModel::Logical,
                                         matrices ? MemoryModel::Vulkan
                                                  : MemoryModel::GLSL450,
                                         std::nullopt, entry.getSymName());
  module = created;
  builder.setInsertionPointToEnd(created.getBody());
  auto main = spirv::FuncOp::create(builder, entry.getSymName(),
                                    builder.getFunctionType({}, {}));
  function = main;
  body = main.addEntryBlock();
  builder.setInsertionPointToEnd(body);
}

/// The scalar types that the function's instructions compute or load.
static DenseSet<Type> collectTypes(Operation *function) {
  DenseSet<Type> types;
  function->walk([&](Operation *op) {
    for (Type type : op->getResultTypes()) {
      auto matrix = dyn_cast<CooperativeMatrixType>(type);
      types.insert(matrix ? matrix.getElementType()
                          : getElementTypeOrSelf(type));
    }
  });
  return types;
}

void Shader::finish() {
  builder.setLoc(entry.getLoc());
  spirv::ReturnOp::create(builder);

  SmallVector<Capability> capabilities = {Capability::Shader};
  SetVector<Extension> extensions;
  auto needIf = [&](bool condition, Capability capability,
                    std::optional<Extension> extension = std::nullopt) {
    if (condition)
      capabilities.push_back(capability);
    if (condition && extension)
      extensions.insert(*extension);
  };
  DenseSet<Type> types = collectTypes(function);
  SmallVector<int32_t> floatWidths;
  for (FloatType type :
       {builder.getF16Type(), builder.getF32Type(), builder.getF64Type()})
    if (types.contains(type))
      floatWidths.push_back(type.getWidth());

  needIf(types.contains(builder.getI64Type()), Capability::Int64);
  needIf(types.contains(builder.getF64Type()), Capability::Float64);
  needIf(types.contains(builder.getF16Type()), Capability::Float16);
  needIf(types.contains(builder.getI16Type()),
         Capability::StorageBuffer16BitAccess);
  needIf(types.contains(builder.getI8Type()),
         Capability::StorageBuffer8BitAccess, Extension::SPV_KHR_8bit_storage);
  needIf(!floatWidths.empty(), Capability::SignedZeroInfNanPreserve,
         Extension::SPV_KHR_float_controls);
  needIf(!floatWidths.empty(), Capability::RoundingModeRTE);
  needIf(subgroups, Capability::GroupNonUniform);
  needIf(subgroups, Capability::GroupNonUniformShuffle);
  needIf(matrices, Capability::CooperativeMatrixKHR,
         Extension::SPV_KHR_cooperative_matrix);
  needIf(matrices, Capability::VulkanMemoryModel,
         Extension::SPV_KHR_vulkan_memory_model);
  cast<spirv::ModuleOp>(module).setVceTripleAttr(
      VerCapExtAttr::get(Version::V_1_3, capabilities, extensions.getArrayRef(),
                         builder.getContext()));
  declareEntryPoint(floatWidths);
}

void Shader::declareEntryPoint(ArrayRef<int32_t> floatWidths) {
  auto main = cast<spirv::FuncOp>(function);
  builder.setInsertionPointAfter(main);
  SmallVector<Attribute> inputs;
  for (auto [name, builtin] : builtins)
    inputs.push_back(SymbolRefAttr::get(builtin.op));
  EntryPointOp::create(builder, ExecutionModel::GLCompute, main, inputs);

  auto setMode = [&](ExecutionMode mode, ArrayRef<int32_t> values) {
    ExecutionModeOp::create(builder, main, mode, values);
  };
  setMode(ExecutionMode::LocalSize,
          {static_cast<int32_t>(entry.getThreads()), 1, 1});
  for (int32_t width : floatWidths) {
    setMode(ExecutionMode::SignedZeroInfNanPreserve, width);
    setMode(ExecutionMode::RoundingModeRTE, width);
  }
}

//===----------------------------------------------------------------------===//
// Types and constants
//===----------------------------------------------------------------------===//

Type Shader::getWordsType(int64_t count) {
  Type word = builder.getI32Type();
  return count == 1 ? word : VectorType::get(count, word);
}

Type Shader::getMatrixType(kernel::FragmentType fragment) {
  CooperativeMatrixUseKHR use = CooperativeMatrixUseKHR::MatrixAcc;
  if (fragment.getRole() == kernel::FragmentRole::Lhs)
    use = CooperativeMatrixUseKHR::MatrixA;
  if (fragment.getRole() == kernel::FragmentRole::Rhs)
    use = CooperativeMatrixUseKHR::MatrixB;
  constexpr int64_t side = kernel::FragmentType::kSide;
  return CooperativeMatrixType::get(fragment.getElementType(), side, side,
                                    Scope::Subgroup, use);
}

Scalar Shader::constant(TypedAttr value) {
  Value &cached = constants[value];
  if (!cached) {
    auto start = OpBuilder::atBlockBegin(body);
    cached = ConstantOp::create(start, entry.getLoc(), value.getType(), value);
  }
  return {this, cached};
}

Scalar Shader::word(uint32_t value) {
  return constant(builder.getI32IntegerAttr(static_cast<int32_t>(value)));
}

//===----------------------------------------------------------------------===//
// Interface
//===----------------------------------------------------------------------===//

/// Globals share a symbol table with the function, whose name is the user's.
std::string Shader::getSymbol(const Twine &name) {
  return (entry.getSymName() + "." + name).str();
}

Global Shader::declare(const Twine &name, Type pointer) {
  OpBuilder before(function);
  return {GlobalVariableOp::create(before, entry.getLoc(), pointer,
                                   getSymbol(name))};
}

Scalars Shader::loadBuiltin(StringRef name, int64_t words) {
  Global &global = builtins[name];
  if (!global.op) {
    global = declare(
        name, PointerType::get(getWordsType(words), StorageClass::Input));
    cast<GlobalVariableOp>(global.op).setBuiltIn(name);
  }
  return toWords(
      load(AddressOfOp::create(builder, cast<GlobalVariableOp>(global.op))));
}

Scalar Shader::getThreadId() {
  if (!subgroups)
    return loadBuiltin("LocalInvocationId", 3)[0];
  // Vulkan does not say how the local ids are dealt to subgroups.
  Scalar first = loadBuiltin("SubgroupId", 1)[0] * target.subgroupSize;
  return first + loadBuiltin("SubgroupLocalInvocationId", 1)[0];
}

Scalar Shader::getGroupId() {
  Scalars id = loadBuiltin("WorkgroupId", 3);
  Scalars count = loadBuiltin("NumWorkgroups", 3);
  return (id[2] * count[1] + id[1]) * count[0] + id[0];
}

void Shader::declarePushConstants(ArrayRef<unsigned> words) {
  SmallVector<Type> members;
  SmallVector<StructType::OffsetInfo> offsets;
  unsigned offset = 0;
  for (unsigned count : words) {
    // An array, unlike a vector, needs no padding before it.
    members.push_back(ArrayType::get(builder.getI32Type(), count, 4));
    offsets.push_back(std::exchange(offset, offset + 4 * count));
  }
  pushConstants =
      declare("scalars", PointerType::get(StructType::get(members, offsets),
                                          StorageClass::PushConstant));
}

Scalars Shader::loadPushConstant(unsigned index, unsigned words) {
  Value base =
      AddressOfOp::create(builder, cast<GlobalVariableOp>(pushConstants.op));
  Scalars result;
  for (unsigned part = 0; part < words; ++part)
    result.push_back(load(AccessChainOp::create(
        builder, base, ValueRange{word(index).value, word(part).value})));
  return result;
}

void Shader::declareUniforms(unsigned binding, unsigned scalars) {
  // The elements of a uniform array are at least 16 bytes apart.
  Type pairs = ArrayType::get(getWordsType(4), (scalars + 1) / 2, 16);
  uniforms = declare("uniforms", PointerType::get(StructType::get(pairs, 0u),
                                                  StorageClass::Uniform));
  auto variable = cast<GlobalVariableOp>(uniforms.op);
  variable.setDescriptorSet(0);
  variable.setBinding(binding);
}

Scalars Shader::loadUniform(unsigned index, unsigned words) {
  Scalars result;
  for (unsigned part = 0; part < words; ++part)
    result.push_back(load(pointTo(
        uniforms, {word(0), word(index / 2), word(index % 2 * 2 + part)})));
  return result;
}

Scalar Shader::declareSpecConstant(unsigned id) {
  OpBuilder before(function);
  auto declaration = SpecConstantOp::create(before, entry.getLoc(),
                                            getSymbol("skip" + Twine(id)),
                                            builder.getI32IntegerAttr(0));
  declaration->setAttr("spec_id", builder.getI32IntegerAttr(id));
  return {this, ReferenceOfOp::create(builder, builder.getI32Type(),
                                      declaration.getSymName())};
}

Global Shader::declareBuffer(unsigned binding, Type unit, bool written) {
  auto vector = dyn_cast<VectorType>(unit);
  unsigned bytes =
      vector ? 4 * vector.getNumElements() : unit.getIntOrFloatBitWidth() / 8;
  SmallVector<StructType::MemberDecorationInfo, 1> decorations;
  if (!written)
    decorations.emplace_back(0, Decoration::NonWritable, builder.getUnitAttr());
  Type block =
      StructType::get(RuntimeArrayType::get(unit, bytes), 0u, decorations);
  Global global = declare("buffer" + Twine(binding) + "x" + Twine(bytes),
                          PointerType::get(block, StorageClass::StorageBuffer));
  auto variable = cast<GlobalVariableOp>(global.op);
  variable.setDescriptorSet(0);
  variable.setBinding(binding);

  if (written) {
    SmallVector<Global> &views = writtenBindings[binding];
    views.push_back(global);
    if (views.size() > 1)
      for (Global view : views)
        view.op->setAttr("aliased", builder.getUnitAttr());
  }
  return global;
}

Global Shader::declareShared(Type unit, int64_t count) {
  return declare(
      "shared" + Twine(numShared++),
      PointerType::get(ArrayType::get(unit, count), StorageClass::Workgroup));
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

static StorageClass getStorageClass(Value pointer) {
  return cast<PointerType>(pointer.getType()).getStorageClass();
}

/// In the Vulkan memory model a barrier orders only accesses marked as shared.
static MemoryAccessAttr getAccess(Value pointer, bool vulkanModel) {
  if (!vulkanModel || getStorageClass(pointer) != StorageClass::Workgroup)
    return {};
  return MemoryAccessAttr::get(pointer.getContext(),
                               MemoryAccess::NonPrivatePointer);
}

Value Shader::makeVariable(Type type) {
  auto start = OpBuilder::atBlockBegin(body);
  return VariableOp::create(start, builder.getLoc(),
                            PointerType::get(type, StorageClass::Function),
                            StorageClass::Function, /*initializer=*/nullptr);
}

Value Shader::pointTo(Global array, ArrayRef<Scalar> indices) {
  Value base = AddressOfOp::create(builder, cast<GlobalVariableOp>(array.op));
  SmallVector<Value> path;
  if (getStorageClass(base) == StorageClass::StorageBuffer)
    path.push_back(word(0).value);
  for (Scalar index : indices)
    path.push_back(index.value);
  return AccessChainOp::create(builder, base, path);
}

Type Shader::getPointee(Value pointer) {
  return cast<PointerType>(pointer.getType()).getPointeeType();
}

Scalar Shader::load(Value pointer) {
  return {this, LoadOp::create(builder, pointer, getAccess(pointer, matrices))};
}

void Shader::store(Value pointer, Scalar value) {
  StoreOp::create(builder, pointer, value.value, getAccess(pointer, matrices),
                  /*alignment=*/nullptr);
}

/// The widest scope in which threads share the memory at `pointer`. A shader
/// with matrices uses Vulkan's memory model, where that has another name.
static Scope getScope(Value pointer, bool hasMatrices) {
  if (getStorageClass(pointer) == StorageClass::Workgroup)
    return Scope::Workgroup;
  return hasMatrices ? Scope::QueueFamily : Scope::Device;
}

void Shader::combineAtomically(Value pointer, Combiner combiner, Scalar value) {
  auto create = [&]<typename OpTy>() {
    OpTy::create(builder, pointer, getScope(pointer, matrices),
                 MemorySemantics::None, value.value);
  };
  switch (combiner) {
  case Combiner::Sum:
    return create.operator()<AtomicIAddOp>();
  case Combiner::Max:
    return create.operator()<AtomicSMaxOp>();
  case Combiner::Min:
    return create.operator()<AtomicSMinOp>();
  case Combiner::UMax:
    return create.operator()<AtomicUMaxOp>();
  default:
    return create.operator()<AtomicUMinOp>();
  }
}

void Shader::storeBits(Value pointer, Scalar bits, Scalar mask) {
  Scope scope = getScope(pointer, matrices);
  AtomicAndOp::create(builder, pointer, scope, MemorySemantics::None,
                      (~mask).value);
  AtomicOrOp::create(builder, pointer, scope, MemorySemantics::None,
                     bits.value);
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

/// Adds a block before `next` that runs `body` and goes on to `next`.
static Block *addBlock(ImplicitLocOpBuilder &builder, Block *next,
                       Shader::Body body) {
  OpBuilder::InsertionGuard guard(builder);
  Block *block = builder.createBlock(next);
  body();
  BranchOp::create(builder, next);
  return block;
}

void Shader::branch(Scalar condition, Body ifTrue, Body ifFalse) {
  auto selection = SelectionOp::create(builder, SelectionControl::None);
  OpBuilder::InsertionGuard guard(builder);
  selection.addMergeBlock(builder);
  Block *merge = selection.getMergeBlock();
  builder.createBlock(merge);
  Block *first = addBlock(builder, merge, ifTrue);
  Block *second = ifFalse ? addBlock(builder, merge, ifFalse) : merge;
  BranchConditionalOp::create(builder, condition.value, first, ValueRange(),
                              second, ValueRange());
}

void Shader::loop(function_ref<Scalar()> condition, Body body) {
  auto loop = LoopOp::create(builder, LoopControl::None);
  OpBuilder::InsertionGuard guard(builder);
  loop.addEntryAndMergeBlock(builder);
  Block *merge = loop.getMergeBlock();
  Block *header = builder.createBlock(merge);
  Block *latch = builder.createBlock(merge);
  BranchOp::create(builder, header);
  builder.setInsertionPointToEnd(loop.getEntryBlock());
  BranchOp::create(builder, header);

  builder.setInsertionPointToEnd(header);
  Scalar goOn = condition();
  BranchConditionalOp::create(builder, goOn.value,
                              addBlock(builder, latch, body), ValueRange(),
                              merge, ValueRange());
}

//===----------------------------------------------------------------------===//
// Working together
//===----------------------------------------------------------------------===//

void Shader::barrier(bool subgroup) {
  if (subgroup && !subgroups)
    return;
  MemorySemantics semantics =
      MemorySemantics::AcquireRelease | MemorySemantics::WorkgroupMemory;
  if (matrices)
    semantics |= MemorySemantics::MakeAvailable | MemorySemantics::MakeVisible;
  Scope scope = subgroup ? Scope::Subgroup : Scope::Workgroup;
  ControlBarrierOp::create(builder, scope, scope, semantics);
}

Scalar Shader::shuffleXor(Scalar value, uint32_t bits) {
  return {this, GroupNonUniformShuffleXorOp::create(
                    builder, Scope::Subgroup, value.value, word(bits).value)};
}

Scalar Shader::zeroMatrix(kernel::FragmentType type) {
  Scalar zero = constant(builder.getZeroAttr(type.getElementType()));
  return {this, CompositeConstructOp::create(builder, getMatrixType(type),
                                             zero.value)};
}

Scalar Shader::loadMatrix(kernel::FragmentType type, Value pointer,
                          uint32_t stride, bool transposed) {
  auto layout = transposed ? CooperativeMatrixLayoutKHR::ColumnMajor
                           : CooperativeMatrixLayoutKHR::RowMajor;
  return {this, KHRCooperativeMatrixLoadOp::create(
                    builder, getMatrixType(type), pointer, layout,
                    word(stride).value, getAccess(pointer, matrices),
                    /*alignment=*/nullptr)};
}

void Shader::storeMatrix(Value pointer, Scalar matrix, uint32_t stride) {
  KHRCooperativeMatrixStoreOp::create(
      builder, pointer, matrix.value, CooperativeMatrixLayoutKHR::RowMajor,
      word(stride).value, getAccess(pointer, matrices), /*alignment=*/nullptr);
}

Scalar Shader::multiplyMatrices(Scalar lhs, Scalar rhs, Scalar sum) {
  return {this, KHRCooperativeMatrixMulAddOp::create(builder, lhs.value,
                                                     rhs.value, sum.value)};
}
