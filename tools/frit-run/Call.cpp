// Moves a call's tensors to and from a device, runs it and times it.

#include "tools/frit-run/Call.h"
#include "tools/frit-run/GuardPages.h"
#include "tools/support/Error.h"
#include "tools/support/Module.h"

using namespace llvm;

namespace frit::tools {

/// The pattern is NaN in every float type, so a stray read shows too.
constexpr char kPattern = '\xFF';
/// The pattern's least length on each side, and the alignment of device memory.
constexpr size_t kMargin = 256;

DeviceTensor::DeviceTensor(FritDevice *device, DLDataType dtype,
                           ArrayRef<int64_t> extents, ArrayRef<int64_t> steps,
                           size_t alignment)
    : device(device), shape(extents), strides(steps),
      tensor{nullptr,
             fritDeviceInfo(device)->dlDevice,
             int(shape.size()),
             dtype,
             shape.data(),
             strides.data(),
             kMargin + alignment % kMargin},
      bytes(alignTo(tensor.byte_offset +
                        getSpan(shape, strides) * (dtype.bits / 8) + kMargin,
                    kMargin)) {}

DeviceTensor::~DeviceTensor() {
  if (tensor.data)
    fritMemoryFree(device, tensor.data);
}

Error DeviceTensor::upload(const Array *contents) {
  if (Error error = toError(fritMemoryAllocate(device, bytes, &tensor.data)))
    return error;
  std::string image(bytes, kPattern);
  if (contents)
    contents->copyTo(&image[tensor.byte_offset], strides);
  return toError(
      fritMemoryWrite(device, tensor.data, 0, image.data(), bytes, nullptr));
}

Expected<Array> DeviceTensor::download(ElementType type) const {
  std::string image(bytes, '\0');
  if (Error error = toError(
          fritMemoryRead(device, tensor.data, 0, image.data(), bytes, nullptr)))
    return error;
  Array array(type, shape), blank(type, shape);
  array.copyFrom(&image[tensor.byte_offset], strides);

  fill(blank.bytes, kPattern);
  blank.copyTo(&image[tensor.byte_offset], strides);
  if (size_t changed = image.find_first_not_of(kPattern);
      changed != std::string::npos)
    return makeError("a kernel wrote outside its elements, at byte {0}",
                     int64_t(changed - tensor.byte_offset));
  if (type.width == 1)
    if (size_t i = array.bytes.find_first_not_of("\0\1", 0, 2);
        i != std::string::npos)
      return makeError(
          "expected the byte 0 or 1 at {0}, found {1}",
          interpreter::formatList(interpreter::getIndexAt(shape, int64_t(i))),
          unsigned(uint8_t(array.bytes[i])));
  return array;
}

Call::Call(FritInstance *instance, FritDevice *device,
           const FritFunctionInfo &info, const Function &function,
           bool wellAligned)
    : instance(instance), device(device), info(info), function(function),
      wellAligned(wellAligned) {}

Expected<const DeviceTensor *> Call::place(const FritParameter &parameter,
                                           ArrayRef<int64_t> shape,
                                           ArrayRef<int64_t> strides,
                                           const Array *contents) {
  std::string name = "'" + std::string(parameter.name) + "'";
  if (!interpreter::countElements(shape))
    return makeError("{0}: no tensor can have the shape {1}", name,
                     interpreter::formatList(shape));
  DeviceTensor &tensor =
      storage.emplace_back(device, parameter.dtype, shape, strides,
                           wellAligned ? kMargin : parameter.alignment);
  if (Error error = tensor.upload(contents))
    return at(name, std::move(error));
  return &tensor;
}

static FritValue makeValue(ElementType type, Scalar scalar) {
  if (type.isFloat())
    return {.kind = FRIT_VALUE_REAL, .real = scalar.asReal()};
  bool isUnsigned = type.kind == ElementType::Unsigned || type.width == 1;
  return {.kind = FRIT_VALUE_INTEGER,
          .integer = isUnsigned ? int64_t(type.zeroExtend(scalar))
                                : scalar.asInteger()};
}

Error Call::prepare(ArrayRef<Array> arguments) {
  argumentTensors.resize(arguments.size());
  for (auto [i, port, array] : enumerate(function.arguments, arguments)) {
    if (port.isScalar) {
      values.push_back(makeValue(port.type, array.get(0)));
      continue;
    }
    if (Error error = place(info.arguments[i], array.shape,
                            port.getStrides(array.shape), &array)
                          .moveInto(argumentTensors[i]))
      return error;
    values.push_back(
        {.kind = FRIT_VALUE_TENSOR, .tensor = argumentTensors[i]->get()});
  }
  call.function = function.index;
  call.arguments = values.data();
  call.numArguments = values.size();
  return allocateResults();
}

Error Call::allocateResults() {
  ArrayRef<FritParameter> parameters(info.results, info.numResults);
  size_t numAxes = 0;
  for (const FritParameter &parameter : parameters)
    numAxes += parameter.rank;
  Shape shapes(numAxes), strides(numAxes);
  if (Error error = toError(
          fritQuery(instance, &call, shapes.data(), strides.data(), nullptr)))
    return error;

  size_t first = 0;
  for (const FritParameter &parameter : parameters) {
    const DeviceTensor *&tensor = resultTensors.emplace_back();
    if (parameter.reuses >= 0)
      tensor = argumentTensors[parameter.reuses];
    else if (Error error =
                 place(parameter, ArrayRef(shapes).slice(first, parameter.rank),
                       ArrayRef(strides).slice(first, parameter.rank), nullptr)
                     .moveInto(tensor))
      return error;
    results.push_back(tensor->get());
    first += parameter.rank;
  }
  call.results = results.data();
  call.numResults = results.size();
  return Error::success();
}

Error Call::checkBounds() const {
  if (fritDeviceInfo(device)->backend != FRIT_BACKEND_CPU)
    return Error::success();
  return runBetweenGuardPages(instance, info, call);
}

Error Call::run(std::string *fault) {
  FritStatus status = fritRun(instance, &call);
  if (status == FRIT_OK)
    status = fritSynchronize(instance, nullptr);
  if (!fault ||
      (status != FRIT_INDEX_OUT_OF_RANGE && status != FRIT_CHECK_FAILED))
    return toError(status);
  *fault = fritLastError();
  return Error::success();
}

Expected<std::vector<Array>> Call::getResults() const {
  std::vector<Array> arrays;
  for (auto [port, tensor] : zip_equal(function.results, resultTensors))
    if (Error error =
            tensor->download(port.type).moveInto(arrays.emplace_back()))
      return at("result '" + port.name + "'", std::move(error));
  return arrays;
}

Error Call::checkUnchanged(ArrayRef<Array> arguments) const {
  for (auto [i, port, tensor] :
       enumerate(function.arguments, argumentTensors)) {
    if (!tensor || info.arguments[i].donated)
      continue;
    Expected<Array> after = tensor->download(port.type);
    if (!after)
      return at("argument '" + port.name + "'", after.takeError());
    if (after->bytes != arguments[i].bytes)
      return makeError("a kernel changed argument '{0}', which is not donated",
                       port.name);
  }
  return Error::success();
}

Expected<Call::Timing> Call::time(bool eachKernel) {
  // A measurement lasts about kSample. Slow calls get fewer measurements.
  constexpr double kSample = 0.01, kTotal = 1;
  double once = 0;
  if (Error error = toError(fritTime(instance, &call, 1, &once, nullptr)))
    return error;
  auto repeats = uint32_t(std::clamp(kSample / once, 1.0, 1000.0));
  std::vector<double> samples(size_t(std::clamp(kTotal / once, 3.0, 21.0)) | 1);
  for (double &sample : samples)
    if (Error error =
            toError(fritTime(instance, &call, repeats, &sample, nullptr)))
      return error;
  sort(samples);

  Timing timing{samples[samples.size() / 2],
                std::vector<double>(eachKernel ? info.numKernels : 0)};
  if (eachKernel)
    if (Error error = toError(fritTime(instance, &call, repeats, &once,
                                       timing.kernelSeconds.data())))
      return error;
  return timing;
}

} // namespace frit::tools
