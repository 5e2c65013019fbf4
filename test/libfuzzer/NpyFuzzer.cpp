// Any bytes are a .npy file or are refused, and what is read survives writing.

#include "tools/support/Npy.h"

using namespace frit::tools;

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  std::optional<Array> array = expectedToOptional(readNpy({data, size}));
  if (!array)
    return 0;
  if (std::optional<std::string> file = expectedToOptional(writeNpy(*array))) {
    Array again = cantFail(readNpy(*file));
    if (again.type != array->type || again.shape != array->shape ||
        again.bytes != array->bytes)
      llvm::report_fatal_error("the array has changed on its way to a file");
  }
  return 0;
}
