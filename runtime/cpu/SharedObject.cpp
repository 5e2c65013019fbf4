// Load a shared object from memory.
//
// The file's descriptor is closed once it is mapped, so the number of loaded
// modules is not bound by the limit on open files.

#include "runtime/cpu/SharedObject.h"

#include <atomic>
#include <cerrno>
#include <cstring>
#include <dlfcn.h>
#include <filesystem>
#include <sys/mman.h>
#include <unistd.h>

using namespace frit::runtime;

/// A path to `descriptor` that no loaded library has. dlopen takes equal paths
/// for the same library, and descriptors are reused, so the path spells out a
/// serial number in components that change nothing: "./" for 1, "/" for 0.
static std::string makeUniquePath(int descriptor) {
  static std::atomic<uint64_t> serial = 0;
  // To a debugger, "self" would be the debugger.
  std::error_code failure;
  std::string process = std::filesystem::canonical("/proc/self", failure);
  while (true) {
    std::string path = (failure ? "/proc/self" : process) + "/fd/";
    for (uint64_t bits = serial++; bits != 0; bits >>= 1)
      path += bits & 1 ? "./" : "/";
    path += std::to_string(descriptor);
    // Another copy of the runtime in this process counts on its own.
    void *taken = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (!taken)
      return path;
    dlclose(taken);
  }
}

Status SharedObject::open(std::span<const uint8_t> image) {
  struct File {
    int descriptor = memfd_create("frit-kernels", MFD_CLOEXEC);
    ~File() {
      if (descriptor >= 0)
        close(descriptor);
    }
  } file;
  if (file.descriptor < 0)
    return error(FRIT_DEVICE_ERROR, "cannot load the kernels: memfd_create: ",
                 std::strerror(errno));
  while (!image.empty()) {
    ssize_t written = write(file.descriptor, image.data(), image.size());
    if (written < 0 && errno != EINTR)
      return error(FRIT_DEVICE_ERROR,
                   "cannot load the kernels: write: ", std::strerror(errno));
    if (written > 0)
      image = image.subspan(written);
  }
  handle =
      dlopen(makeUniquePath(file.descriptor).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    return error(FRIT_DEVICE_ERROR, "cannot load the kernels: ", dlerror());
  return {};
}

SharedObject::~SharedObject() {
  if (handle)
    dlclose(handle);
}

void *SharedObject::lookUp(const char *symbol) const {
  return dlsym(handle, symbol);
}
