//===- Weights.h - The tensors of a .safetensors file -----------*- C++ -*-===//
//
// The file is mapped, so only the pages that kernels read are ever loaded, and
// processes share them.
//
//===----------------------------------------------------------------------===//

#ifndef FRIT_RUNTIME_WEIGHTS_H
#define FRIT_RUNTIME_WEIGHTS_H

#include "runtime/MappedFile.h"
#include "runtime/Memory.h"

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
  /// What the header says of a tensor. It is judged when it is asked for, so
  /// the others may have any type.
  struct Entry {
    std::string type;
    std::vector<int64_t> shape;
    uint64_t begin = 0, end = 0;

    std::optional<DLTensor> tensor;
    Memory copy;
  };

  Status readHeader();
  Status place(Entry &entry);

  std::string path;
  Device &device;
  MappedFile file;
  std::span<char> data;
  std::mutex mutex;
  std::map<std::string, Entry> entries;
};

} // namespace frit::runtime

#endif // FRIT_RUNTIME_WEIGHTS_H
