// Sets each kernel's time beside the least that its bytes allow.

#ifndef FRIT_TOOLS_RUN_PROFILE_H
#define FRIT_TOOLS_RUN_PROFILE_H

#include "tools/frit-run/Call.h"

#include "llvm/Support/JSON.h"

namespace frit::tools {

class Profile {
public:
  /// Measures the bandwidth of `device`, and prints it.
  llvm::Error start(FritDevice *device);

  /// Prints a table of one call, whose arguments and results have `bytes`, and
  /// adds the call to the trace.
  void add(const FritFunctionInfo &function, const Call::Timing &timing,
           size_t bytes);

  /// The calls so far, in the Trace Event Format that Perfetto opens.
  std::string encodeTrace() const;

private:
  void addSpan(llvm::StringRef name, int64_t nanoseconds,
               llvm::json::Object facts);

  /// The bytes that the device can read and write in a second.
  double bandwidth = 0;
  llvm::json::Array events;
  /// Where the next span starts, in nanoseconds.
  int64_t now = 0;
};

} // namespace frit::tools

#endif // FRIT_TOOLS_RUN_PROFILE_H
