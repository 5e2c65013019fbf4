// Reads and writes target descriptions.

#include "dialects/kernel/Target.h"

#include "dialects/kernel/Arm.h"
#include "runtime/cpu/CpuInfo.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using mlir::BFloat16Type, mlir::Float16Type, mlir::Float32Type,
    mlir::Float8E4M3FNType, mlir::Float8E5M2Type;

namespace frit {

namespace {
struct NumberField {
  StringLiteral key;
  int64_t Target::*member;
  int64_t low, high;
  bool powerOfTwo = false;
};

struct FlagField {
  StringLiteral key;
  bool Target::*member;
};
} // namespace

static constexpr int64_t kAny = std::numeric_limits<int64_t>::max();

static constexpr NumberField kNumbers[] = {
    {"vector_bytes", &Target::vectorBytes, 4, 64, true},
    {"vector_registers", &Target::vectorRegisters, 8, 64},
    {"subgroup_size", &Target::subgroupSize, 1, 128, true},
    {"max_threads", &Target::maxThreads, 1, 1 << 16},
    {"scratch_bytes", &Target::scratchBytes, 4096, 1 << 30},
    {"processors", &Target::processors, 1, 1 << 16},
    {"max_buffers", &Target::maxBuffers, 3, kAny},
    {"max_buffer_bytes", &Target::maxBufferBytes, 0, kAny},
    {"max_groups", &Target::maxGroups, 1, kAny},
    {"push_constant_bytes", &Target::pushConstantBytes, 8, kAny},
    {"max_loop_steps", &Target::maxLoopSteps, 0, kAny},
};

static constexpr FlagField kFlags[] = {
    {"matrix_f16", &Target::matrixF16},   {"matrix_bf16", &Target::matrixBf16},
    {"async_copy", &Target::asyncCopy},   {"int64", &Target::int64},
    {"float64", &Target::float64},        {"float16", &Target::float16},
    {"storage8", &Target::storage8},      {"storage16", &Target::storage16},
    {"warpgroups", &Target::warpgroups},  {"tf32", &Target::tf32},
    {"matrix_int8", &Target::matrixInt8}, {"fp8", &Target::fp8},
};

template <typename Kind>
static bool is(mlir::Type type) {
  return isa<Kind>(type);
}

static bool isInt8(mlir::Type type) { return type.isInteger(8); }

// The shapes are those of the PTX manual's "Matrix Shape" tables, and the one
// that Vulkan's cooperative matrices have on all devices that Frit enables.
// clang-format off
static constexpr MatrixInstruction kMatrixInstructions[] = {
//   target          kind                      operand               type    m   n    k   chains feature
    {Target::Cuda,   MatrixInstruction::Wgmma, is<Float16Type>,      "f16",  64, 256, 16, true,  &Target::warpgroups},
    {Target::Cuda,   MatrixInstruction::Wgmma, is<BFloat16Type>,     "bf16", 64, 256, 16, true,  &Target::warpgroups},
    {Target::Cuda,   MatrixInstruction::Wgmma, is<Float32Type>,      "tf32", 64, 256, 8,  false, &Target::tf32},
    {Target::Cuda,   MatrixInstruction::Wgmma, is<Float8E4M3FNType>, "e4m3", 64, 256, 32, false, &Target::fp8},
    {Target::Cuda,   MatrixInstruction::Wgmma, is<Float8E5M2Type>,   "e5m2", 64, 256, 32, false, &Target::fp8},
    {Target::Cuda,   MatrixInstruction::Wgmma, isInt8,               "s8",   64, 256, 32, false, &Target::matrixInt8},
    {Target::Cuda,   MatrixInstruction::Mma,   is<Float16Type>,      "f16",  16, 8,   16, true,  &Target::matrixF16},
    {Target::Cuda,   MatrixInstruction::Mma,   is<BFloat16Type>,     "bf16", 16, 8,   16, true,  &Target::matrixBf16},
    {Target::Cuda,   MatrixInstruction::Mma,   is<Float32Type>,      "tf32", 16, 8,   8,  false, &Target::tf32},
    {Target::Cuda,   MatrixInstruction::Mma,   is<Float8E4M3FNType>, "e4m3", 16, 8,   32, false, &Target::fp8},
    {Target::Cuda,   MatrixInstruction::Mma,   is<Float8E5M2Type>,   "e5m2", 16, 8,   32, false, &Target::fp8},
    {Target::Cuda,   MatrixInstruction::Mma,   isInt8,               "s8",   16, 8,   32, false, &Target::matrixInt8},
    {Target::Vulkan, MatrixInstruction::Mma,   is<Float16Type>,      "f16",  16, 16,  16, true,  &Target::matrixF16},
};
// clang-format on

/// The multiprocessors of the chips whose targets take them as their default.
static constexpr int64_t kA100Processors = 108, kH100Processors = 132;

static constexpr StringLiteral kKinds[] = {"cpu", "cuda", "vulkan"};

template <typename... Values>
static Error refuse(const char *format, Values &&...values) {
  return createStringError(formatv(format, std::forward<Values>(values)...));
}

/// Also puts the features in order, so that one target has one name.
static Error setArmDefaults(Target &target) {
  constexpr StringLiteral kFeatures[] = {"dotprod", "fp16fml", "bf16"};
  SmallVector<StringRef> named = getArmFeatures(target);
  for (StringRef name : named)
    if (!is_contained(kFeatures, name))
      return refuse("unknown feature '{0}' of aarch64: expected dotprod, "
                    "fp16fml or bf16",
                    name);
  std::string arch = kArmArch.str();
  for (StringRef feature : kFeatures)
    if (is_contained(named, feature))
      arch += ("+" + feature).str();
  target.arch = arch;
  target.vectorRegisters = 32;
  return Error::success();
}

static Error setCpuDefaults(Target &target) {
  if (target.arch.empty())
    target.arch = runtime::getCpuLevel();
  if (StringRef(target.arch).split('+').first == kArmArch)
    return setArmDefaults(target);
  if (target.arch == "x86-64-v4") {
    target.vectorBytes = 64;
    target.vectorRegisters = 32;
  } else if (target.arch == "x86-64-v3") {
    target.vectorBytes = 32;
  } else if (target.arch != "x86-64-v2" && target.arch != "x86-64") {
    return refuse("unknown CPU level '{0}': expected x86-64, x86-64-v2, "
                  "x86-64-v3, x86-64-v4 or aarch64",
                  target.arch);
  }
  return Error::success();
}

static Error setCudaDefaults(Target &target) {
  if (target.arch.empty())
    target.arch = "sm_80";
  StringRef arch = target.arch;
  unsigned version = 0;
  if (!arch.consume_front("sm_") || arch.consumeInteger(10, version) ||
      !(arch.empty() || (arch == "a" && version >= 90)) ||
      !is_contained({80u, 86u, 87u, 89u, 90u, 100u, 103u, 110u, 120u, 121u},
                    version))
    return refuse("unknown CUDA architecture '{0}': expected sm_80, sm_86, "
                  "sm_87, sm_89, sm_90, sm_90a or a later one",
                  target.arch);
  target.subgroupSize = 32;
  target.maxThreads = 1024;
  // A block of an H100 may have 227 KiB of shared memory. Plain PTX also runs
  // on later chips, some of which allow only 99 KiB.
  constexpr int64_t kHopperSharedBytes = 227 << 10,
                    kLeastSharedBytes = 99 << 10;
  target.scratchBytes =
      target.arch == "sm_90a" ? kHopperSharedBytes : kLeastSharedBytes;
  target.processors = version >= 90 ? kH100Processors : kA100Processors;
  target.matrixF16 = target.matrixBf16 = target.asyncCopy = true;
  target.matrixInt8 = true;
  target.fp8 = version >= 89;
  target.warpgroups = target.arch == "sm_90a";
  return Error::success();
}

static Error setVulkanDefaults(Target &target) {
  if (target.arch.empty())
    target.arch = "desktop";
  target.processors = 64;
  target.maxBufferBytes = 1 << 27;
  if (target.arch == "minimal") {
    target.maxThreads = 128;
    target.scratchBytes = 16384;
    target.maxBuffers = 4;
    target.int64 = target.float64 = target.float16 = false;
    target.storage8 = target.storage16 = false;
  } else if (target.arch == "desktop") {
    target.maxThreads = 256;
    target.scratchBytes = 32768;
    target.maxBuffers = 32;
  } else if (target.arch == "nvidia") {
    target.subgroupSize = 32;
    target.maxThreads = 1024;
    target.scratchBytes = 49152;
    target.processors = kH100Processors;
    target.maxBufferBytes = 0xFFFFFFFF;
    target.pushConstantBytes = 256;
    target.matrixF16 = true;
  } else {
    return refuse("unknown Vulkan profile '{0}': expected minimal, desktop or "
                  "nvidia",
                  target.arch);
  }
  return Error::success();
}

static Error setField(Target &target, StringRef key, StringRef text) {
  for (const FlagField &field : kFlags) {
    if (field.key != key)
      continue;
    if (!is_contained({"0", "1", "false", "true"}, text))
      return refuse("'{0}' must be true or false, found '{1}'", key, text);
    target.*field.member = text == "1" || text == "true";
    return Error::success();
  }
  for (const NumberField &field : kNumbers) {
    if (field.key != key)
      continue;
    int64_t value = 0;
    if (text.getAsInteger(10, value) || value < field.low ||
        value > field.high || (field.powerOfTwo && !isPowerOf2_64(value)))
      return refuse("'{0}' must be a {1} from {2} to {3}, found '{4}'", key,
                    field.powerOfTwo ? "power of two" : "number", field.low,
                    field.high, text);
    target.*field.member = value;
    return Error::success();
  }
  return refuse("unknown target key '{0}'", key);
}

/// Refuses overrides that describe no device of the target's kind.
static Error checkConsistency(const Target &target) {
  if (!target.isGpu() && (target.maxThreads != 1 || target.subgroupSize != 1 ||
                          target.matrixF16 || target.matrixBf16))
    return refuse("a CPU has one thread a block, and no matrix units");
  if (isArm(target) && target.vectorBytes != 16)
    return refuse("a vector of NEON has 16 bytes");
  if (target.isGpu() && target.vectorBytes > 16)
    return refuse("a GPU accesses at most 16 bytes at once");
  if (target.isGpu() &&
      target.maxThreads < std::max<int64_t>(16, target.subgroupSize))
    return refuse("a GPU's block must hold 16 threads, and a whole subgroup");
  if (target.kind != Target::Cuda && (target.asyncCopy || target.matrixBf16))
    return refuse("only CUDA has asynchronous copies and bf16 matrix units");
  if (target.kind != Target::Cuda && target.matrixInt8)
    return refuse("only CUDA has int8 matrix units");
  if (target.fp8 && (target.kind != Target::Cuda ||
                     is_contained({"sm_80", "sm_86", "sm_87"}, target.arch)))
    return refuse("only CUDA from sm_89 on has instructions for fp8");
  if (target.warpgroups && target.arch != "sm_90a")
    return refuse("only sm_90a has warpgroups");
  if (target.tf32 && target.kind != Target::Cuda)
    return refuse("only CUDA has TF32");
  if (target.kind == Target::Cuda && target.subgroupSize != 32)
    return refuse("a CUDA subgroup has 32 threads");
  return Error::success();
}

Expected<Target> Target::parse(StringRef spec) {
  SmallVector<StringRef> parts;
  spec.split(parts, ',');
  auto [name, arch] = parts.front().trim().split(':');
  const StringLiteral *kind = find(kKinds, name);
  if (kind == std::end(kKinds))
    return refuse("unknown target '{0}': expected cpu, cuda or vulkan", name);

  Target target;
  target.kind = static_cast<Kind>(kind - kKinds);
  target.arch = arch;
  if (Error error = target.kind == Cpu    ? setCpuDefaults(target)
                    : target.kind == Cuda ? setCudaDefaults(target)
                                          : setVulkanDefaults(target))
    return error;
  for (StringRef part : drop_begin(parts)) {
    auto [key, value] = part.split('=');
    if (Error error = setField(target, key.trim(), value.trim()))
      return error;
  }
  if (Error error = checkConsistency(target))
    return error;
  return target;
}

static mlir::Operation *findHolder(mlir::Operation *op) {
  while (op && !op->getAttrOfType<mlir::StringAttr>(Target::kAttr))
    op = op->getParentOp();
  return op;
}

mlir::FailureOr<Target> Target::lookUp(mlir::Operation *op) {
  mlir::Operation *holder = findHolder(op);
  if (!holder)
    return mlir::emitError(op->getLoc())
           << "expected a '" << kAttr << "' attribute: run --set-target first";
  Expected<Target> target =
      parse(holder->getAttrOfType<mlir::StringAttr>(kAttr));
  if (!target)
    return mlir::emitError(holder->getLoc(), toString(target.takeError()));
  return *target;
}

mlir::FailureOr<Target> Target::lookUpOrDefault(mlir::Operation *op) {
  return findHolder(op) ? lookUp(op) : cantFail(parse("cpu:x86-64"));
}

const MatrixInstruction *MatrixInstruction::find(Target::Kind target, Kind kind,
                                                 mlir::Type operand) {
  for (const MatrixInstruction &row : kMatrixInstructions)
    if (row.target == target && row.kind == kind && row.takes(operand))
      return &row;
  return nullptr;
}

mlir::Type MatrixInstruction::getSumType(mlir::Type operand) {
  mlir::MLIRContext *context = operand.getContext();
  if (operand.isInteger())
    return mlir::IntegerType::get(context, 32);
  return Float32Type::get(context);
}

const MatrixInstruction *Target::getMma(mlir::Type operand) const {
  // A product's smallest block is four warps, with two stages of its operands.
  constexpr int64_t kLeastShared = 32768, kLeastWarps = 4;
  const auto *row =
      MatrixInstruction::find(kind, MatrixInstruction::Mma, operand);
  bool hasRoom =
      scratchBytes >= kLeastShared && maxThreads >= kLeastWarps * subgroupSize;
  return row && this->*row->feature && hasRoom ? row : nullptr;
}

const MatrixInstruction *Target::getWgmma(mlir::Type operand) const {
  const auto *row =
      MatrixInstruction::find(kind, MatrixInstruction::Wgmma, operand);
  return row && warpgroups && this->*row->feature ? row : nullptr;
}

bool Target::chainsMma(mlir::Type operand) const {
  const MatrixInstruction *row = getMma(operand);
  return row && row->chains && subgroupSize == 32;
}

std::string Target::str() const {
  std::string spec = (kKinds[kind] + ":" + arch).str();
  Target defaults = cantFail(parse(spec));
  raw_string_ostream os(spec);
  for (const NumberField &field : kNumbers)
    if (this->*field.member != defaults.*field.member)
      os << ',' << field.key << '=' << this->*field.member;
  for (const FlagField &field : kFlags)
    if (this->*field.member != defaults.*field.member)
      os << ',' << field.key << '=' << (this->*field.member ? "true" : "false");
  return spec;
}

} // namespace frit
