// Prints each kernel with its fields, one under the other.

#include "tools/support/Report.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace llvm;

namespace frit::tools {

std::string formatTime(double seconds) {
  return formatv("{0:f2} us", seconds * 1e6);
}

std::string toUtf8(StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

/// Prints a field of a kernel, its lines one under the other.
static void printField(raw_ostream &stream, StringRef label, StringRef text) {
  for (; !text.empty(); label = "") {
    StringRef line;
    std::tie(line, text) = text.split('\n');
    stream << formatv("    {0,-9}{1}\n", label, line);
  }
}

void printReport(raw_ostream &stream, const FritFunctionInfo &function,
                 ArrayRef<double> seconds) {
  stream << formatv("@{0}: {1} kernel{2}\n", function.name, function.numKernels,
                    function.numKernels == 1 ? "" : "s");
  for (auto [i, kernel] :
       enumerate(ArrayRef(function.kernels, function.numKernels))) {
    auto [schedule, missed] = StringRef(kernel.schedule).split('\n');
    stream << formatv("  kernel {0}: {1}", kernel.name, schedule);
    if (kernel.threads > 1)
      stream << formatv(", {0} threads", kernel.threads);
    if (kernel.scratchBytes > 0)
      stream << formatv(", {0} bytes of scratch", kernel.scratchBytes);
    stream << "\n";
    printField(
        stream, "ops:",
        formatv("{0}", make_range(kernel.ops, kernel.ops + kernel.numOps))
            .str());
    printField(stream, "formula:", kernel.formula);
    auto [bytes, work] = StringRef(kernel.bytes).split('\n');
    printField(stream, "bytes:", bytes);
    printField(stream, "work:", work);
    printField(stream, "ends:", kernel.boundary);
    printField(stream, "missed:", missed);
    if (!seconds.empty())
      printField(stream, "time:",
                 seconds[i] > 0 ? formatTime(seconds[i]) : "not launched");
  }
}

} // namespace frit::tools
