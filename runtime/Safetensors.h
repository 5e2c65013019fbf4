// Read a .safetensors file.
//
// A file is the length of its header in 8 bytes, the header as a JSON object,
// and the elements of all tensors.

#ifndef FRIT_RUNTIME_SAFETENSORS_H
#define FRIT_RUNTIME_SAFETENSORS_H

#include "runtime/Status.h"

#include <map>
#include <span>
#include <vector>

namespace frit::runtime {

/// A view of a file's contents. A tensor is judged when it is asked for, so the
/// others may have any type.
class Safetensors {
public:
  struct Tensor {
    DLDataType type;
    std::span<const int64_t> shape;
    std::string_view data;
  };

  static constexpr size_t kLengthBytes = 8;
  /// The header's one key that is not a tensor's name.
  static constexpr std::string_view kMetadata = "__metadata__";

  Status open(std::string_view file);

  bool contains(const std::string &name) const {
    return entries.contains(name);
  }
  /// The first few names, for a message.
  std::string listNames() const;
  Status find(const std::string &name, Tensor &tensor) const;

private:
  struct Entry {
    std::string type;
    std::vector<int64_t> shape, offsets;
  };

  Status readHeader(std::string_view text);
  Status locate(const Entry &entry, Tensor &tensor) const;

  std::map<std::string, Entry> entries;
  std::string_view data;
};

} // namespace frit::runtime

#endif // FRIT_RUNTIME_SAFETENSORS_H
