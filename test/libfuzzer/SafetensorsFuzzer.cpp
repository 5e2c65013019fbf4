// Any bytes are a .safetensors file or are refused, and what is read survives
// writing. The seeds' tensors have the names "a" to "d".

#include "tools/support/Safetensors.h"

#include "llvm/Support/Endian.h"

using namespace frit::tools;

static void readAll(llvm::StringRef contents) {
  std::optional<Safetensors> file =
      expectedToOptional(openSafetensors(contents));
  if (!file)
    return;
  std::map<std::string, Array> arrays;
  for (const char *name : {"a", "b", "c", "d"})
    if (std::optional<Array> array =
            expectedToOptional(readTensor(*file, name)))
      arrays[name] = *array;

  std::string written = cantFail(writeSafetensors(arrays));
  Safetensors copy = cantFail(openSafetensors(written));
  for (const auto &[name, array] : arrays) {
    Array again = cantFail(readTensor(copy, name));
    if (again.type != array.type || again.shape != array.shape ||
        again.bytes != array.bytes)
      llvm::report_fatal_error("a tensor has changed on its way to a file");
  }
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  readAll({data, size});
  // Few mutations would keep the header's length right by themselves.
  std::string mended(data, size);
  if (size_t last = mended.rfind('}');
      last != std::string::npos && last >= Safetensors::kLengthBytes) {
    llvm::support::endian::write64le(mended.data(),
                                     last + 1 - Safetensors::kLengthBytes);
    readAll(mended);
  }
  return 0;
}
