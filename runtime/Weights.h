// The tensors of a .safetensors file.
//
// The file is mapped, so only the pages that kernels read are ever loaded, and
// processes share them.

#ifndef FRIT_RUNTIME_WEIGHTS_H
#define FRIT_RUNTIME_WEIGHTS_H

#include "runtime/MappedFile.h"
#include "runtime/Memory.h"
#include "runtime/Safetensors.h"

#include <map>
#include <mutex>

namespace frit::runtime {

class Weights {
public:
  Weights(std::string path, Device &device)
      : path(std::move(path)), device(device) {}

  /// Must succeed before `get` is called.
  Status load();
  Status get(const std::string &name, const DLTensor *&tensor);

private:
  struct Placed {
    DLTensor tensor;
    /// Empty if the tensor lies in the mapping.
    Memory copy;
  };

  Status place(const std::string &name);

  std::string path;
  Device &device;
  MappedFile file;
  Safetensors contents;
  std::mutex mutex;
  std::map<std::string, Placed> placed;
};

} // namespace frit::runtime

#endif // FRIT_RUNTIME_WEIGHTS_H
