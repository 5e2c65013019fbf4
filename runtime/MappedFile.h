// A file's contents in memory.
//
// The mapping is private: a page that is written is copied first, and the file
// stays as it is.

#ifndef FRIT_RUNTIME_MAPPEDFILE_H
#define FRIT_RUNTIME_MAPPEDFILE_H

#include "runtime/Status.h"

#include <fcntl.h>
#include <span>
#include <sys/mman.h>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

namespace frit::runtime {

class MappedFile {
public:
  MappedFile() = default;
  MappedFile(const MappedFile &) = delete;
  ~MappedFile() {
    if (!contents.empty())
      munmap(contents.data(), contents.size());
  }

  Status open(const char *path) {
    int descriptor = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int failure = descriptor < 0 ? errno : map(descriptor);
    if (descriptor >= 0)
      close(descriptor);
    if (failure == 0)
      return {};
    return error(failure == ENOMEM ? FRIT_OUT_OF_MEMORY : FRIT_INVALID_ARGUMENT,
                 failure == ENODEV ? "not a regular file"
                                   : std::generic_category().message(failure));
  }

  std::span<char> get() const { return contents; }

private:
  /// Gives an `errno`, or 0.
  int map(int descriptor) {
    struct stat about;
    if (fstat(descriptor, &about) != 0)
      return errno;
    if (!S_ISREG(about.st_mode))
      return ENODEV;
    if (about.st_size == 0)
      return 0;
    void *start = mmap(nullptr, about.st_size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
    if (start == MAP_FAILED)
      return errno;
    contents = {static_cast<char *>(start), size_t(about.st_size)};
    return 0;
  }

  std::span<char> contents;
};

} // namespace frit::runtime

#endif // FRIT_RUNTIME_MAPPEDFILE_H
