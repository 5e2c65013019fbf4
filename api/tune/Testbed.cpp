// Runs, checks and times candidates on one call.

#include "api/tune/Testbed.h"

#include "runtime/Tensors.h"

#include "llvm/ADT/APFloat.h"

using llvm::APFloat;
using llvm::ArrayRef;

namespace frit::tuning {
using runtime::Status;

/// Null for an integer.
static const llvm::fltSemantics *getSemantics(DLDataType type) {
  switch (int(type.code)) {
  case kDLFloat:
    return type.bits == 16   ? &APFloat::IEEEhalf()
           : type.bits == 32 ? &APFloat::IEEEsingle()
                             : &APFloat::IEEEdouble();
  case kDLBfloat:
    return &APFloat::BFloat();
  case FRIT_DL_FLOAT8_E4M3FN:
    return &APFloat::Float8E4M3FN();
  case FRIT_DL_FLOAT8_E5M2:
    return &APFloat::Float8E5M2();
  default:
    return nullptr;
  }
}

template <typename Word, typename Decode>
static bool areClose(const std::string &expected, const std::string &found,
                     double tolerance, Decode decode) {
  double largest = 0, error = 0;
  for (size_t at = 0; at < expected.size(); at += sizeof(Word)) {
    Word words[2];
    std::memcpy(&words[0], &expected[at], sizeof(Word));
    std::memcpy(&words[1], &found[at], sizeof(Word));
    double a = decode(words[0]), b = decode(words[1]);
    if (std::isfinite(a) && std::isfinite(b)) {
      largest = std::max(largest, std::abs(a));
      error = std::max(error, std::abs(a - b));
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      return false;
    }
  }
  return error <= tolerance * largest;
}

static bool agree(DLDataType type, const std::string &expected,
                  const std::string &found, double tolerance) {
  const llvm::fltSemantics *semantics = getSemantics(type);
  if (!semantics || expected == found)
    return expected == found;
  if (type.bits == 64)
    return areClose<double>(expected, found, tolerance, std::identity());
  if (type.bits == 32)
    return areClose<float>(expected, found, tolerance, std::identity());
  std::vector<double> values;
  for (uint64_t bits : llvm::seq(1U << type.bits))
    values.push_back(
        APFloat(*semantics, llvm::APInt(type.bits, bits)).convertToDouble());
  auto lookUp = [&](size_t bits) { return values[bits]; };
  return type.bits == 16
             ? areClose<uint16_t>(expected, found, tolerance, lookUp)
             : areClose<uint8_t>(expected, found, tolerance, lookUp);
}

/// Another order of sums moves results by some roundings of the narrowest float
/// that they have passed through.
static double findTolerance(const FritFunctionInfo &function) {
  constexpr double kNarrow = 0x1p-5, kWide = 0x1p-12;
  auto isNarrow = [](const FritParameter &each) {
    return getSemantics(each.dtype) && each.dtype.bits < 32;
  };
  return llvm::any_of(ArrayRef(function.arguments, function.numArguments),
                      isNarrow) ||
                 llvm::any_of(ArrayRef(function.results, function.numResults),
                              isNarrow)
             ? kNarrow
             : kWide;
}

static size_t countBytes(const DLTensor &tensor) {
  int64_t last = 0;
  for (int axis : llvm::seq(tensor.ndim)) {
    if (tensor.shape[axis] == 0)
      return 0;
    last += (tensor.shape[axis] - 1) * runtime::getStride(tensor, axis);
  }
  return size_t(last + 1) * tensor.dtype.bits / 8;
}

Testbed::Testbed(FritDevice *device, const FritCall &given,
                 const FritRunOptions &runOptions)
    : device(device), call{.function = given.function,
                           .arguments = given.arguments,
                           .numArguments = given.numArguments,
                           .stream = given.stream},
      options(runOptions) {
  options.report = FRIT_REPORT_AT_ONCE;
}

const FritFunctionInfo &Testbed::getFunction(const Candidate &candidate) const {
  return fritModuleInfo(candidate.module.get())->functions[call.function];
}

Status Testbed::read(const Output &output, std::string &bytes) {
  bytes.resize(countBytes(output.tensor));
  if (bytes.empty())
    return {};
  return toStatus(fritMemoryRead(device, output.tensor.data,
                                 output.tensor.byte_offset, bytes.data(),
                                 bytes.size(), call.stream));
}

Status Testbed::reset(Status status) {
  for (const Output &output : outputs)
    if (!output.before.empty())
      FRIT_TRY(toStatus(fritMemoryWrite(
          device, output.tensor.data, output.tensor.byte_offset,
          output.before.data(), output.before.size(), call.stream)));
  return status;
}

/// A result starts as NaN, so that an element which is not written shows.
Status Testbed::addResults(const Candidate &reference) {
  const FritFunctionInfo &function = getFunction(reference);
  ArrayRef parameters(function.results, function.numResults);
  for (const FritParameter &parameter : parameters)
    shapes.resize(shapes.size() + parameter.rank);
  strides.resize(shapes.size());
  FRIT_TRY(toStatus(fritQuery(reference.instance.get(), &call, shapes.data(),
                              strides.data(), nullptr)));
  size_t axis = 0;
  for (const FritParameter &parameter : parameters) {
    axis += parameter.rank;
    if (parameter.reuses >= 0) {
      results.push_back(call.arguments[parameter.reuses].tensor);
      continue;
    }
    Output &output = outputs.emplace_back(
        parameter.name,
        DLTensor{nullptr, fritDeviceInfo(device)->dlDevice, parameter.rank,
                 parameter.dtype, shapes.data() + axis - parameter.rank,
                 strides.data() + axis - parameter.rank, 0});
    output.before.assign(countBytes(output.tensor), '\xFF');
    FRIT_TRY(toStatus(
        fritMemoryAllocate(device, output.before.size(), &output.tensor.data)));
    memory.emplace_back(output.tensor.data,
                        [this](void *data) { fritMemoryFree(device, data); });
    results.push_back(&output.tensor);
  }
  call.results = results.data();
  call.numResults = results.size();
  return {};
}

Status Testbed::run(const Candidate &candidate) {
  return toStatus(fritRunWith(candidate.instance.get(), &call, &options));
}

Status Testbed::start(const Candidate &reference) {
  // This finds a call that is not one of the function's.
  FRIT_TRY(toStatus(
      fritQuery(reference.instance.get(), &call, nullptr, nullptr, nullptr)));
  const FritFunctionInfo &function = getFunction(reference);
  tolerance = findTolerance(function);
  FRIT_TRY(addResults(reference));
  for (size_t i : llvm::seq(function.numArguments)) {
    if (!function.arguments[i].donated)
      continue;
    Output &output = outputs.emplace_back(function.arguments[i].name,
                                          *call.arguments[i].tensor);
    FRIT_TRY(read(output, output.before));
  }
  FRIT_TRY(reset({}));
  Status status = run(reference);
  for (Output &output : outputs)
    if (status.ok())
      status = read(output, output.after);
  return reset(status);
}

Status Testbed::check(const Candidate &candidate, std::string &differing) {
  differing.clear();
  Status status = run(candidate);
  std::string found;
  for (const Output &output : outputs) {
    if (status.ok())
      status = read(output, found);
    if (status.ok() &&
        !agree(output.tensor.dtype, output.after, found, tolerance))
      differing = output.name;
  }
  return reset(status);
}

Status Testbed::time(const Candidate &candidate, uint32_t repeats,
                     bool eachKernel, Timing &timing) {
  const FritFunctionInfo &function = getFunction(candidate);
  std::vector<double> seconds(eachKernel ? function.numKernels : 0);
  FritStatus code =
      fritTimeWith(candidate.instance.get(), &call, &options, repeats,
                   &timing.seconds, eachKernel ? seconds.data() : nullptr);
  // Repeats work on what earlier ones have left, where an index may run out.
  if (code == FRIT_INDEX_OUT_OF_RANGE || code == FRIT_CHECK_FAILED)
    code = FRIT_OK;
  timing.byKey.clear();
  for (auto [i, own] : llvm::enumerate(seconds))
    if (own > 0)
      timing.byKey[candidate.keys.at(function.kernels[i].name)] += own;
  return reset(toStatus(code));
}

} // namespace frit::tuning
