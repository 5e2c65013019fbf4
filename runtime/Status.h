// Success, or a code and a message.
//
// How the runtime reports failure. Success costs no allocation.

#ifndef FRIT_RUNTIME_STATUS_H
#define FRIT_RUNTIME_STATUS_H

#include "runtime/frit_runtime.h"

#include <sstream>
#include <string>

namespace frit::runtime {

/// A default-constructed Status is success.
struct [[nodiscard]] Status {
  FritStatus code = FRIT_OK;
  std::string message;

  bool ok() const { return code == FRIT_OK; }
};

/// Joins the printed forms of `parts`.
template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

/// A failure whose message joins `parts`.
template <typename... Parts>
[[gnu::cold, gnu::noinline]] Status error(FritStatus code,
                                          const Parts &...parts) {
  return {code, concat(parts...)};
}

/// Puts a place before the message of a failure.
inline Status at(const std::string &place, Status status) {
  if (!status.ok())
    status.message = place + ": " + status.message;
  return status;
}

/// Hands a status across the C boundary: keeps a failure's message for
/// fritLastError() and returns the code.
FritStatus publish(Status status);

/// Publishes that the parameter `name` of `function` is null.
FritStatus refuseNull(const char *function, const char *name);

} // namespace frit::runtime

/// Returns the status of `expression` from the enclosing function if it failed.
#define FRIT_TRY(expression)                                                   \
  do {                                                                         \
    if (::frit::runtime::Status tried = (expression); !tried.ok())             \
      return tried;                                                            \
  } while (false)

/// Fails the enclosing function of the C API if `pointer` is null.
#define FRIT_REQUIRE(pointer)                                                  \
  do {                                                                         \
    if (!(pointer))                                                            \
      return ::frit::runtime::refuseNull(__func__, #pointer);                  \
  } while (false)

#endif // FRIT_RUNTIME_STATUS_H
