// Load a shared object from memory.
//
// Goes through an anonymous file, so nothing is written to a disk.

#ifndef FRIT_RUNTIME_CPU_SHAREDOBJECT_H
#define FRIT_RUNTIME_CPU_SHAREDOBJECT_H

#include "runtime/Status.h"

#include <cstdint>
#include <span>

namespace frit::runtime {

class SharedObject {
public:
  SharedObject() = default;
  SharedObject(const SharedObject &) = delete;
  SharedObject &operator=(const SharedObject &) = delete;
  ~SharedObject();

  Status open(std::span<const uint8_t> image);

  /// Null if there is no such symbol.
  void *lookUp(const char *symbol) const;

private:
  void *handle = nullptr;
};

} // namespace frit::runtime

#endif // FRIT_RUNTIME_CPU_SHAREDOBJECT_H
