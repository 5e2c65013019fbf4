// Measures a device's bandwidth, and writes the profile's table and trace.

#include "tools/frit-run/Profile.h"
#include "tools/support/Error.h"
#include "tools/support/Module.h"
#include "tools/support/Report.h"
#include "tools/support/Source.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace frit::tools {

/// Larger than a cache, and smaller than the 2^27 bytes that any Vulkan device
/// can bind.
constexpr StringLiteral kCopy = R"(
!big = tensor<30000000xf32>
func.func @copy(%x: !big) -> !big {
  %y = pw.map (%a = %x) : (!big) -> !big {
    %r = arith.negf %a : f32
    pw.yield %r : f32
  }
  return %y : !big
})";

static Expected<Module> compileCopy(FritDevice *device) {
  Source source;
  if (Error error = source.parse(*MemoryBuffer::getMemBuffer(kCopy, "copy")))
    return error;
  CompileOptions options;
  options.target = fritDeviceInfo(device)->target;
  Expected<std::string> bytes = source.compile(options);
  return bytes ? Module::load(*bytes) : bytes.takeError();
}

static Expected<double> measureBandwidth(FritDevice *device) {
  Expected<Module> module = compileCopy(device);
  if (!module)
    return module.takeError();
  FritInstance *created = nullptr;
  if (Error error =
          toError(fritInstanceCreate(module->get(), device, &created)))
    return error;
  std::shared_ptr<FritInstance> instance(created, fritInstanceRelease);

  Function function = Function::fromModule(module->getInfo(), 0);
  Array zeros(function.arguments[0].type, function.arguments[0].shape);
  Call call(created, device, module->getFunctions()[0], function,
            /*wellAligned=*/true);
  if (Error error = call.prepare(zeros))
    return error;
  Expected<Call::Timing> timing = call.time(/*eachKernel=*/false);
  if (!timing)
    return timing.takeError();
  return 2 * double(zeros.bytes.size()) / timing->seconds;
}

Error Profile::start(FritDevice *device) {
  if (Error error = measureBandwidth(device).moveInto(bandwidth))
    return at("cannot measure the bandwidth for --profile", std::move(error));
  outs() << formatv("copy: {0:f1} GB/s on {1}\n", bandwidth / 1e9,
                    fritDeviceInfo(device)->name);
  return Error::success();
}

static int64_t toNanoseconds(double seconds) {
  return std::llround(seconds * 1e9);
}

/// A `floor` of 0 is one that is not known.
static void printRow(StringRef name, double seconds, double floor) {
  auto show = [&](double value) {
    return floor > 0 ? formatv("{0:f2}", value).str() : "-";
  };
  outs() << formatv("{0,12:f2} {1,11} {2,7}  {3}\n", seconds * 1e6,
                    show(floor * 1e6), show(floor > 0 ? seconds / floor : 0),
                    name);
}

void Profile::add(const FritFunctionInfo &function, const Call::Timing &timing,
                  size_t bytes) {
  outs() << formatv("{0,12} {1,11} {2,7}\n", "us", "floor", "/floor");
  printRow("@" + std::string(function.name), timing.seconds,
           double(bytes) / bandwidth);
  addSpan(function.name, sum_of(map_range(timing.kernelSeconds, toNanoseconds)),
          json::Object{{"call_us", timing.seconds * 1e6}, {"bytes", bytes}});

  for (auto [kernel, seconds] :
       zip_equal(ArrayRef(function.kernels, function.numKernels),
                 timing.kernelSeconds)) {
    if (seconds <= 0)
      continue;
    // The bytes are a formula where run-time sizes decide them.
    uint64_t count = 0;
    StringRef moved = StringRef(kernel.bytes).split('\n').first;
    bool isKnown = to_integer(moved, count, 10);
    StringRef schedule = StringRef(kernel.schedule).split('\n').first;
    printRow(formatv("  {0} ({1})", kernel.name, schedule).str(), seconds,
             isKnown ? double(count) / bandwidth : 0);
    addSpan(kernel.name, toNanoseconds(seconds),
            json::Object{{"schedule", schedule},
                         {"formula", toUtf8(kernel.formula)},
                         {"bytes", toUtf8(moved)}});
    now += toNanoseconds(seconds);
  }
}

void Profile::addSpan(StringRef name, int64_t nanoseconds, json::Object facts) {
  events.push_back(json::Object{{"name", toUtf8(name)},
                                {"ph", "X"},
                                {"pid", 1},
                                {"tid", 1},
                                {"ts", double(now) / 1e3},
                                {"dur", double(nanoseconds) / 1e3},
                                {"args", std::move(facts)}});
}

std::string Profile::encodeTrace() const {
  json::Value trace = json::Object{{"traceEvents", json::Array(events)}};
  return formatv("{0:2}\n", trace);
}

} // namespace frit::tools
