// Makes the errors that the tools print.

#ifndef FRIT_TOOLS_SUPPORT_ERROR_H
#define FRIT_TOOLS_SUPPORT_ERROR_H

#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

namespace frit::tools {

template <typename... Values>
llvm::Error makeError(const char *format, Values &&...values) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Values>(values)...).str());
}

/// Puts the place where `error` was met before its message.
inline llvm::Error at(const llvm::Twine &place, llvm::Error error) {
  if (!error)
    return llvm::Error::success();
  return llvm::createStringError(place + ": " + toString(std::move(error)));
}

} // namespace frit::tools

#endif // FRIT_TOOLS_SUPPORT_ERROR_H
