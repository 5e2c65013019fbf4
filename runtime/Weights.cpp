// The tensors of a .safetensors file.
//
// A tensor is copied only if its device cannot read it where it lies.

#include "runtime/Weights.h"

using namespace frit::runtime;

Status Weights::load() {
  FRIT_TRY(at(path, file.open(path.c_str())));
  return at(path, contents.open({file.get().data(), file.get().size()}));
}

Status Weights::place(const std::string &name) {
  Safetensors::Tensor found;
  FRIT_TRY(contents.find(name, found));
  // The mapping is private, so a caller may write to it.
  void *start = const_cast<char *>(found.data.data());
  Memory copy;
  if (device.description.backend != FRIT_BACKEND_CPU ||
      reinterpret_cast<uintptr_t>(start) % (found.type.bits / 8) != 0) {
    FRIT_TRY(at("tensor '" + name + "'",
                copy.upload(device, start, found.data.size())));
    start = copy.at(0).handle;
  }
  DLTensor tensor{.data = start,
                  .device = device.description.dlDevice,
                  .ndim = int(found.shape.size()),
                  .dtype = found.type,
                  .shape = const_cast<int64_t *>(found.shape.data())};
  placed[name] = {tensor, std::move(copy)};
  return {};
}

Status Weights::get(const std::string &name, const DLTensor *&tensor) {
  std::scoped_lock lock(mutex);
  if (!placed.contains(name))
    FRIT_TRY(at(path, place(name)));
  tensor = &placed.at(name).tensor;
  return {};
}
