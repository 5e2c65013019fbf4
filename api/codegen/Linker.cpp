//===- Linker.cpp - From an object file to a shared object ----------------===//
//
// lld runs in this process. It has global state, so links take turns, and it
// writes only to a file in a directory, so each has a temporary one.
//
//===----------------------------------------------------------------------===//

#include "api/codegen/Linker.h"

#include "lld/Common/CommonLinkerContext.h"
#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

using namespace llvm;

static Error runLld(const std::string &input, const std::string &output) {
  static std::mutex turn;
  std::scoped_lock lock(turn);
  std::string messages;
  raw_string_ostream stream(messages);
  bool linked = lld::elf::link(
      {"ld.lld", "-shared", "--no-undefined", "-Bsymbolic", "--threads=1",
       "--hash-style=gnu", "--eh-frame-hdr", "-z", "noexecstack", input.c_str(),
       "-o", output.c_str()},
      stream, stream, /*exitEarly=*/false, /*disableOutput=*/false);
  lld::CommonLinkerContext::destroy();
  return linked ? Error::success()
                : createStringError(StringRef(messages).trim());
}

static Error writeFile(StringRef path, StringRef contents) {
  std::error_code code;
  raw_fd_ostream stream(path, code);
  if (!code) {
    stream << contents;
    stream.close();
    code = stream.error();
    stream.clear_error();
  }
  return code ? createFileError(path, code) : Error::success();
}

Expected<std::string> frit::linkSharedObject(StringRef object) {
  SmallString<128> folder;
  if (std::error_code code = sys::fs::createUniqueDirectory("frit", folder))
    return createStringError("cannot make '" + folder + "': " + code.message() +
                             "; set TMPDIR to a writable directory");
  scope_exit cleanUp(
      [&] { std::ignore = sys::fs::remove_directories(folder); });

  std::string input = (folder + "/kernels.o").str();
  std::string output = (folder + "/kernels.so").str();
  if (Error error = writeFile(input, object))
    return error;
  if (Error error = runLld(input, output))
    return error;
  auto image = MemoryBuffer::getFile(output);
  if (!image)
    return createFileError(output, image.getError());
  return (*image)->getBuffer().str();
}
