// The report on a function's kernels, as text.

#ifndef FRIT_TOOLS_SUPPORT_REPORT_H
#define FRIT_TOOLS_SUPPORT_REPORT_H

#include "runtime/frit_runtime.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/raw_ostream.h"

namespace frit::tools {

/// Lists a function's kernels, each with its time if `seconds` has any.
void printReport(llvm::raw_ostream &stream, const FritFunctionInfo &function,
                 llvm::ArrayRef<double> seconds = {});

std::string formatTime(double seconds);

/// Names and paths need not be UTF-8, but JSON and Graphviz must.
std::string toUtf8(llvm::StringRef text);

} // namespace frit::tools

#endif // FRIT_TOOLS_SUPPORT_REPORT_H
