// The conversion for CUDA.
//
// The pass, a kernel's signature, and the ops by which threads work together.

#include "conversions/KernelToNVVM/Passes.h"
#include "conversions/KernelToNVVM/Patterns.h"
#include "dialects/kernel/Tables.h"
#include "passes/math/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/PassManager.h"

namespace frit {
#define GEN_PASS_DEF_CONVERTKERNELTONVVMPASS
#include "conversions/KernelToNVVM/Passes.h.inc"
} // namespace frit

using namespace mlir;
using namespace frit;
using namespace frit::nvvm;

/// The symbol of dynamic shared memory. No entry has a `$` in its name.
constexpr StringLiteral kSharedSymbol = "frit$scratch";

static void lower(kernel::BlockIdOp op, kernel::BlockIdOpAdaptor,
                  Rewriter &rewriter) {
  rewriter.replaceOpWithNewOp<NVVM::BlockIdXOp>(op, op.getType());
}

static void lower(kernel::ThreadIdOp op, kernel::ThreadIdOpAdaptor,
                  Rewriter &rewriter) {
  auto threads =
      op->getParentOfType<LLVM::LLVMFuncOp>()->getAttrOfType<DenseI32ArrayAttr>(
          NVVM::NVVMDialect::getReqntidAttrName());
  rewriter.replaceOpWithNewOp<NVVM::ThreadIdXOp>(
      op, op.getType(),
      rewriter.getAttr<LLVM::ConstantRangeAttr>(32, 0, threads[0]));
}

static void lower(kernel::BarrierOp op, kernel::BarrierOpAdaptor,
                  Rewriter &rewriter) {
  if (op.getWarp()) {
    rewriter.replaceOpWithNewOp<NVVM::SyncWarpOp>(
        op, createI32(rewriter, op.getLoc(), kAllLanes));
  } else if (op.getCluster()) {
    NVVM::ClusterArriveOp::create(rewriter, op.getLoc(), /*aligned=*/nullptr);
    rewriter.replaceOpWithNewOp<NVVM::ClusterWaitOp>(op, /*aligned=*/nullptr);
  } else {
    rewriter.replaceOpWithNewOp<NVVM::Barrier0Op>(op);
  }
}

static void lower(kernel::ShuffleOp op, kernel::ShuffleOpAdaptor adaptor,
                  Rewriter &rewriter) {
  Location loc = op.getLoc();
  auto number = [&](int32_t value) { return createI32(rewriter, loc, value); };
  auto exchange = [&](Value word) -> Value {
    Value lanes = number(kAllLanes);
    Value bits = number(static_cast<int32_t>(op.getBits()));
    return NVVM::ShflOp::create(rewriter, loc, word.getType(), lanes, word,
                                bits, number(kWarpSize - 1),
                                NVVM::ShflKind::bfly, UnitAttr());
  };
  if (op.getType().getIntOrFloatBitWidth() == 32)
    return rewriter.replaceOp(op, exchange(adaptor.getValue()));

  Value words = LLVM::BitcastOp::create(
      rewriter, loc, VectorType::get(2, rewriter.getI32Type()),
      adaptor.getValue());
  for (int half : {0, 1}) {
    Value index = number(half);
    Value word = LLVM::ExtractElementOp::create(rewriter, loc, words, index);
    words = LLVM::InsertElementOp::create(rewriter, loc, words, exchange(word),
                                          index);
  }
  rewriter.replaceOpWithNewOp<LLVM::BitcastOp>(op, op.getType(), words);
}

static void lower(kernel::CpAsyncOp op, kernel::CpAsyncOpAdaptor adaptor,
                  Rewriter &rewriter) {
  constexpr int kBytes = 16;
  Location loc = op.getLoc();
  Value source = at(rewriter, op.getSource(), adaptor.getSource(),
                    adaptor.getSourceAddress());
  Value target = at(rewriter, op.getTarget(), adaptor.getTarget(),
                    adaptor.getTargetAddress());
  // The instruction fills what it does not read with zeros.
  Value bytesRead;
  if (Value mask = adaptor.getMask()) {
    Value all = createI32(rewriter, loc, kBytes);
    Value none = createI32(rewriter, loc, 0);
    bytesRead = LLVM::SelectOp::create(rewriter, loc, mask, all, none);
  }
  rewriter.replaceOpWithNewOp<NVVM::CpAsyncOp>(
      op, target, source, kBytes, NVVM::LoadCacheModifierKind::CG, bytesRead);
}

static void lower(kernel::CpAsyncCommitOp op, kernel::CpAsyncCommitOpAdaptor,
                  Rewriter &rewriter) {
  rewriter.replaceOpWithNewOp<NVVM::CpAsyncCommitGroupOp>(op);
}

static void lower(kernel::CpAsyncWaitOp op, kernel::CpAsyncWaitOpAdaptor,
                  Rewriter &rewriter) {
  rewriter.replaceOpWithNewOp<NVVM::CpAsyncWaitGroupOp>(op, op.getPending());
}

namespace {

class CudaLowering : public EntryLowering {
public:
  explicit CudaLowering(MLIRContext *context) : EntryLowering(context) {
    converter.addConversion([](kernel::BufferType type) -> Type {
      return LLVM::LLVMPointerType::get(
          type.getContext(), type.getShared() ? kSharedSpace : kGlobalSpace);
    });
    converter.addConversion([](kernel::TensorMapType type) -> Type {
      return LLVM::LLVMPointerType::get(type.getContext());
    });
    addFragmentConversion(converter);
  }

private:
  SmallVector<Value> createFunction(OpBuilder &builder, kernel::EntryOp entry,
                                    const SharedLayout &shared) override;

  void populatePatterns(RewritePatternSet &patterns) override {
    addLowerings<kernel::BlockIdOp, kernel::ThreadIdOp, kernel::BarrierOp,
                 kernel::ShuffleOp, kernel::CpAsyncOp, kernel::CpAsyncCommitOp,
                 kernel::CpAsyncWaitOp>(
        converter, patterns, [](auto &...arguments) { lower(arguments...); });
    populateHopperPatterns(converter, patterns);
    populateAccessPatterns(converter, patterns);
    populateFragmentPatterns(converter, patterns);
    populateCastPatterns(converter, patterns);
    populateApproximationPatterns(converter, patterns);
  }

  LLVM::GlobalOp sharedMemory;
};

struct ConvertKernelToNVVMPass
    : frit::impl::ConvertKernelToNVVMPassBase<ConvertKernelToNVVMPass> {
  void runOnOperation() override {
    if (failed(CudaLowering(&getContext()).run(getOperation(), Target::Cuda)))
      signalPassFailure();
  }
};

} // namespace

static bool carriesLoad(Operation *op) {
  return isa<scf::YieldOp>(op) && isa<scf::ForOp>(op->getParentOp()) &&
         llvm::any_of(op->getOperands(), [](Value value) {
           return value.getDefiningOp<kernel::ReadOp>();
         });
}

static bool packsRhs(Operation *op) {
  auto pack = dyn_cast<kernel::FragmentPackOp>(op);
  return pack && pack.getType().getRole() == kernel::FragmentRole::Rhs;
}

/// Says that parameter `index` is so many `bytes`, which are read where the
/// launch has put them. TMA needs that of a map.
static void describeBytes(LLVM::LLVMFuncOp function, unsigned index,
                          int64_t bytes, int64_t alignment) {
  Builder builder(function.getContext());
  function.setArgAttr(
      index, LLVM::LLVMDialect::getByValAttrName(),
      TypeAttr::get(LLVM::LLVMArrayType::get(builder.getI8Type(), bytes)));
  function.setArgAttr(index, LLVM::LLVMDialect::getAlignAttrName(),
                      builder.getI64IntegerAttr(alignment));
  function.setArgAttr(index, NVVM::NVVMDialect::getGridConstantAttrName(),
                      builder.getUnitAttr());
}

/// The tensor maps that a launch of `entry` takes.
static int64_t countMaps(kernel::EntryOp entry) {
  return std::max<int64_t>(kernel::countTableRows(entry), 1) *
         llvm::count_if(entry.getArgumentTypes(),
                        llvm::IsaPred<kernel::TensorMapType>);
}

static void describeParameters(LLVM::LLVMFuncOp function,
                               kernel::EntryOp entry) {
  constexpr int64_t kMapAlignment = 64;
  if (kernel::countTableRows(entry) > 0) {
    int64_t maps = countMaps(entry);
    int64_t slots = std::ssize(kernel::listLaunchOperands(entry)) - maps;
    for (int64_t map : llvm::seq(maps))
      describeBytes(function, map, kernel::kMapBytes, kMapAlignment);
    return describeBytes(function, maps, slots * kernel::kSlotBytes,
                         kernel::kSlotBytes);
  }
  for (auto [index, type] : llvm::enumerate(entry.getArgumentTypes())) {
    // An early entry's memory changes until it has waited.
    if (isa<kernel::BufferType>(type) && !entry.getEarly())
      describeBuffer(function, index, entry.isWritten(index));
    else if (isa<kernel::TensorMapType>(type))
      describeBytes(function, index, kernel::kMapBytes, kMapAlignment);
  }
}

/// Picks the arguments of this block, which have these `types`, from the maps
/// and the table in `parameters`. The body then counts its blocks from the
/// start of their row.
static SmallVector<Value> readTableRow(OpBuilder &builder,
                                       kernel::EntryOp entry,
                                       ValueRange parameters, TypeRange types) {
  Location loc = entry.getLoc();
  Value block = NVVM::BlockIdXOp::create(builder, loc, builder.getI32Type());
  TableRow row = findTableRow(builder, entry, parameters.back(), block);
  entry.walk([&](kernel::BlockIdOp op) {
    op.replaceAllUsesWith(row.block);
    op.erase();
  });
  SmallVector<Value> arguments(types.size());
  for (auto [map, operand] :
       llvm::zip(parameters.drop_back(), kernel::listLaunchOperands(entry))) {
    Value &chosen = arguments[operand.argument.value_or(0)];
    Value isOwn =
        LLVM::ICmpOp::create(builder, loc, LLVM::ICmpPredicate::eq, row.number,
                             createI32(builder, loc, int32_t(operand.row)));
    chosen =
        chosen ? LLVM::SelectOp::create(builder, loc, isOwn, map, chosen) : map;
  }
  int32_t slot = 0;
  for (auto [argument, type] : llvm::zip_equal(arguments, types))
    if (!argument)
      argument = LLVM::LoadOp::create(
          builder, loc, type,
          getElementPointer(builder, loc, builder.getI64Type(), row.slots,
                            createI32(builder, loc, slot++)));
  return arguments;
}

static bool usesGlobalMemory(Operation *op) {
  return !isa<kernel::PrefetchOp>(op) &&
         llvm::any_of(op->getOperandTypes(), [](Type type) {
           auto buffer = dyn_cast<kernel::BufferType>(type);
           return buffer ? !buffer.getShared()
                         : isa<kernel::TensorMapType>(type);
         });
}

static bool contains(Operation &op, function_ref<bool(Operation *)> isSought) {
  auto visit = [&](Operation *each) {
    return isSought(each) ? WalkResult::interrupt() : WalkResult::advance();
  };
  return op.walk(visit).wasInterrupted();
}

/// Leading prefetches need not wait, since the second-level cache sees every
/// write. LLVM would move loads across the intrinsics for these instructions.
static void awaitEarlierLaunches(kernel::EntryOp entry) {
  Block &body = entry.getRegion().front();
  auto builder = OpBuilder::atBlockBegin(&body);
  for (Operation &op : body) {
    if (contains(op, usesGlobalMemory))
      break;
    if (contains(op, llvm::IsaPred<kernel::PrefetchOp>))
      builder.setInsertionPointAfter(&op);
  }
  InlinePtx().create(
      builder, entry.getLoc(), Type(),
      "griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;",
      /*hasEffects=*/true);
}

SmallVector<Value> CudaLowering::createFunction(OpBuilder &builder,
                                                kernel::EntryOp entry,
                                                const SharedLayout &shared) {
  Location loc = entry.getLoc();
  Type byte = builder.getI8Type();
  if (!shared.buffers.empty() && !sharedMemory)
    sharedMemory = LLVM::GlobalOp::create(
        builder, loc, LLVM::LLVMArrayType::get(byte, 0), /*isConstant=*/false,
        LLVM::Linkage::External, kSharedSymbol, Attribute(),
        kernel::kSwizzleAlignment, kSharedSpace);

  SmallVector<Type> inputs;
  for (Type type : entry.getArgumentTypes())
    inputs.push_back(type.isIntOrIndexOrFloat() ? builder.getI64Type()
                                                : converter.convertType(type));
  // A table is one parameter, since only that can be indexed.
  bool hasTable = kernel::countTableRows(entry) > 0;
  SmallVector<Type> mapsAndTable(countMaps(entry) + 1,
                                 builder.getType<LLVM::LLVMPointerType>());
  auto function = LLVM::LLVMFuncOp::create(
      builder, loc, entry.getName(),
      LLVM::LLVMFunctionType::get(builder.getType<LLVM::LLVMVoidType>(),
                                  hasTable ? mapsAndTable : inputs));
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    builder.getUnitAttr());
  function->setAttr(
      NVVM::NVVMDialect::getReqntidAttrName(),
      builder.getDenseI32ArrayAttr(static_cast<int32_t>(entry.getThreads())));
  if (std::optional<uint64_t> blocks = entry.getCluster())
    function->setAttr(NVVM::NVVMDialect::getClusterDimAttrName(),
                      builder.getDenseI32ArrayAttr({int32_t(*blocks), 1, 1}));
  narrowArithmetic(entry);
  bool widensCodes = convertBitFields(entry);
  // Registers can change hands only if the block starts with all of them. And
  // to save some, ptxas would delay the loads that a loop carries, those of
  // codes, and those that go straight to a matrix unit.
  entry.walk([&](Operation *op) {
    if (isa<kernel::SetMaxNRegOp>(op) || carriesLoad(op) || widensCodes ||
        packsRhs(op))
      function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                        builder.getI32IntegerAttr(1));
  });
  describeParameters(function, entry);

  builder.setInsertionPointToStart(function.addEntryBlock(builder));
  SmallVector<Value> parameters(function.getArguments());
  if (hasTable)
    parameters = readTableRow(builder, entry, parameters, inputs);
  if (entry.getEarly())
    awaitEarlierLaunches(entry);
  for (auto [buffer, offset] : shared.buffers) {
    Value base = LLVM::AddressOfOp::create(builder, loc, sharedMemory);
    parameters.push_back(getElementPointer(
        builder, loc, byte, base,
        createI32(builder, loc, static_cast<int32_t>(offset))));
  }
  return parameters;
}

void frit::addCudaLoweringPasses(OpPassManager &manager) {
  addMathPasses(manager);
  manager.addPass(createConvertKernelToNVVMPass());
}
