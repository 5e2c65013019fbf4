//===- Linker.cpp - From an object file to a shared object ----------------===//
//
// lld runs in this process, on files in memory. It has global state, so links
// take turns.
//
//===----------------------------------------------------------------------===//

#include "api/codegen/Linker.h"

#include "lld/Common/CommonLinkerContext.h"
#include "lld/Common/Driver.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

#include <mutex>
#include <sys/mman.h>
#include <unistd.h>

LLD_HAS_DRIVER(elf)

using namespace llvm;

namespace {

/// A file that has a path, and is in no directory.
struct MemoryFile {
  MemoryFile() = default;
  MemoryFile(const MemoryFile &) = delete;
  ~MemoryFile() {
    if (descriptor >= 0)
      close(descriptor);
  }

  int descriptor = memfd_create("frit-link", MFD_CLOEXEC);
  std::string path = "/proc/self/fd/" + std::to_string(descriptor);
};

} // namespace

static Error runLld(const MemoryFile &input, const MemoryFile &output) {
  static std::mutex turn;
  std::scoped_lock lock(turn);
  std::string messages;
  raw_string_ostream stream(messages);
  bool linked = lld::elf::link(
      {"ld.lld", "-shared", "--no-undefined", "-Bsymbolic", "--threads=1",
       "--no-mmap-output-file", "--hash-style=gnu", "--eh-frame-hdr", "-z",
       "noexecstack", input.path.c_str(), "-o", output.path.c_str()},
      stream, stream, /*exitEarly=*/false, /*disableOutput=*/false);
  lld::CommonLinkerContext::destroy();
  return linked ? Error::success()
                : createStringError(StringRef(messages).trim());
}

Expected<std::string> frit::linkSharedObject(StringRef object) {
  MemoryFile input, output;
  if (input.descriptor < 0 || output.descriptor < 0)
    return createStringError("memfd_create: " + sys::StrError());
  raw_fd_ostream stream(input.descriptor, /*shouldClose=*/false);
  stream << object;
  stream.flush();
  if (std::error_code code = stream.error()) {
    stream.clear_error();
    return createFileError(input.path, code);
  }
  if (Error error = runLld(input, output))
    return error;
  auto image = MemoryBuffer::getFile(output.path);
  if (!image)
    return createFileError(output.path, image.getError());
  return (*image)->getBuffer().str();
}
