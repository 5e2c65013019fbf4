// The CUDA driver, found at run time.
//
// Opens libcuda and binds the functions that Driver.h lists.

#include "runtime/cuda/Driver.h"

#include <dlfcn.h>
#include <tuple>

namespace frit::runtime::cuda {

Driver driver;

template <typename Pointer>
static Status bind(void *library, const char *symbol, Pointer &pointer) {
  pointer = reinterpret_cast<Pointer>(dlsym(library, symbol));
  if (!pointer)
    return error(FRIT_UNAVAILABLE, "the CUDA driver lacks ", symbol,
                 "; Frit needs one for CUDA 12.0 or later");
  return {};
}

Status loadDriver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return error(FRIT_UNAVAILABLE, "cannot load the CUDA driver: ", dlerror());
#define FRIT_BIND(member, symbol, ...)                                         \
  FRIT_TRY(bind(library, #symbol, driver.member));
  FRIT_CUDA_FUNCTIONS(FRIT_BIND)
#undef FRIT_BIND
#define FRIT_BIND(member, symbol, ...)                                         \
  std::ignore = bind(library, #symbol, driver.member);
  FRIT_LATER_CUDA_FUNCTIONS(FRIT_BIND)
#undef FRIT_BIND
  if (Result result = driver.init(0); result != kSuccess)
    return error(FRIT_UNAVAILABLE,
                 "cannot start the CUDA driver: ", describe(result));
  return {};
}

std::string describe(Result result) {
  const char *name = nullptr, *text = nullptr;
  if (driver.getErrorName(result, &name) != kSuccess ||
      driver.getErrorString(result, &text) != kSuccess)
    return concat("error ", result);
  return concat(name, " (", text, ")");
}

} // namespace frit::runtime::cuda
