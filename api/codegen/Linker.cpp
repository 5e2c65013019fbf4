// From object files to a shared object.
//
// lld runs in this process. It has global state, so links take turns, and it
// writes only to a file in a directory, so each has a temporary one.

#include "api/codegen/Linker.h"
#include "api/support/Recovery.h"

#include "lld/Common/CommonLinkerContext.h"
#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileOutputBuffer.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

using namespace llvm;

static Error runLld(ArrayRef<std::string> inputs, const std::string &output) {
  SmallVector<const char *> arguments = {
      "ld.lld",      "-shared",          "--no-undefined", "-Bsymbolic",
      "--threads=1", "--hash-style=gnu", "--eh-frame-hdr", "-znoexecstack",
      "-o",          output.c_str()};
  for (const std::string &input : inputs)
    arguments.push_back(input.c_str());

  static std::mutex turn;
  std::scoped_lock lock(turn);
  std::string messages;
  raw_string_ostream stream(messages);
  bool linked = false;
  // Even if the link is abandoned, those who wait must get their turn.
  if (!frit::attempt([&] {
        linked = lld::elf::link(arguments, stream, stream, /*exitEarly=*/false,
                                /*disableOutput=*/false);
        lld::CommonLinkerContext::destroy();
      }))
    return createStringError(frit::getAbandonReason());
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

namespace {
class PlainOutputBuffer final : public FileOutputBuffer {
public:
  PlainOutputBuffer(StringRef path, size_t size)
      : FileOutputBuffer(path), bytes(size) {}

  uint8_t *getBufferStart() const override { return bytes.data(); }
  uint8_t *getBufferEnd() const override { return bytes.data() + bytes.size(); }
  size_t getBufferSize() const override { return bytes.size(); }
  Error commit() override { return writeFile(getPath(), toStringRef(bytes)); }

private:
  mutable std::vector<uint8_t> bytes;
};
} // namespace

/// Takes the place of FileOutputBuffer::create, by an option in CMakeLists.txt.
/// That would install LLVM's signal handlers over those of the host program.
Expected<std::unique_ptr<FileOutputBuffer>>
createOutputBuffer(StringRef path, size_t size, unsigned flags) asm(
    "__wrap__ZN4llvm16FileOutputBuffer6createENS_9StringRefEmj");

Expected<std::unique_ptr<FileOutputBuffer>>
createOutputBuffer(StringRef path, size_t size, unsigned) {
  return std::make_unique<PlainOutputBuffer>(path, size);
}

Expected<std::string> frit::linkSharedObject(ArrayRef<std::string> objects) {
  SmallString<128> folder;
  if (std::error_code code = sys::fs::createUniqueDirectory("frit", folder))
    return createStringError("cannot make '" + folder + "': " + code.message() +
                             "; set TMPDIR to a writable directory");
  scope_exit cleanUp(
      [&] { std::ignore = sys::fs::remove_directories(folder); });

  SmallVector<std::string> inputs;
  for (const std::string &object : objects) {
    inputs.push_back((folder + "/" + Twine(inputs.size()) + ".o").str());
    if (Error error = writeFile(inputs.back(), object))
      return error;
  }
  std::string output = (folder + "/kernels.so").str();
  if (Error error = runLld(inputs, output))
    return error;
  auto image = MemoryBuffer::getFile(output);
  if (!image)
    return createFileError(output, image.getError());
  return (*image)->getBuffer().str();
}
