// Reads files, and replaces them by renaming.

#include "tools/support/Files.h"
#include "tools/support/Error.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace llvm;
namespace fs = llvm::sys::fs;

namespace frit::tools {

Expected<std::unique_ptr<MemoryBuffer>> readFile(StringRef path) {
  auto buffer = MemoryBuffer::getFileOrSTDIN(path);
  if (!buffer)
    return makeError("cannot read '{0}': {1}", path,
                     buffer.getError().message());
  return std::move(*buffer);
}

static Error write(raw_fd_ostream &stream, StringRef contents) {
  stream << contents;
  stream.flush();
  std::error_code code = stream.error();
  stream.clear_error();
  return errorCodeToError(code);
}

/// Whether `path` is something to write into, such as a pipe, and not a file to
/// replace.
static bool isStream(StringRef path) {
  fs::file_status status;
  return path == "-" || (!fs::status(path, status) && fs::is_other(status));
}

static Error writeStream(const OutputFile &file) {
  outs().flush();
  std::error_code code;
  raw_fd_ostream stream(file.path, code);
  return code ? errorCodeToError(code) : write(stream, file.contents);
}

namespace {
/// Complete files that wait to take their places. Those that never do are
/// removed.
class Drafts {
public:
  ~Drafts() {
    for (auto &[path, draft] : drafts)
      consumeError(draft.discard());
  }

  Error add(const OutputFile &file) {
    SmallString<128> path;
    if (fs::real_path(file.path, path)) {
      path = file.path;
      if (std::error_code code = fs::make_absolute(path))
        return errorCodeToError(code);
      sys::path::remove_dots(path);
    }
    if (fs::is_directory(path))
      return makeError("it is a directory");
    if (is_contained(make_first_range(drafts), path))
      return makeError("it is named as an output twice");
    if (fs::exists(path) && !fs::can_write(path))
      return makeError("it is read-only");

    Expected<fs::TempFile> created =
        fs::TempFile::create(sys::path::parent_path(path) + "/.frit-%%%%%%%%");
    if (!created)
      return created.takeError();
    int descriptor = drafts.emplace_back(path, std::move(*created)).second.FD;
    if (ErrorOr<fs::perms> permissions = fs::getPermissions(path))
      if (std::error_code code = fs::setPermissions(descriptor, *permissions))
        return errorCodeToError(code);
    raw_fd_ostream stream(descriptor, /*shouldClose=*/false);
    return write(stream, file.contents);
  }

  Error keep() {
    while (!drafts.empty()) {
      auto [path, draft] = drafts.pop_back_val();
      if (Error error = draft.keep(path))
        return at("cannot write '" + path + "'", std::move(error));
    }
    return Error::success();
  }

private:
  SmallVector<std::pair<std::string, fs::TempFile>> drafts;
};
} // namespace

static Error addDraft(Drafts &drafts, const OutputFile &file, StringRef source,
                      StringRef plans) {
  if (isStream(file.path))
    return Error::success();
  Error error = fs::equivalent(file.path, source)
                    ? makeError("it is the program being read")
                : fs::equivalent(file.path, plans)
                    ? makeError("it holds the plans being read")
                    : drafts.add(file);
  return error ? at("cannot write '" + file.path + "'", std::move(error))
               : Error::success();
}

Error checkWritable(StringRef path, StringRef source) {
  Drafts drafts;
  return addDraft(drafts, {path.str(), ""}, source, /*plans=*/"");
}

Error writeFiles(ArrayRef<OutputFile> files, StringRef source,
                 StringRef plans) {
  Drafts drafts;
  for (const OutputFile &file : files)
    if (Error error = addDraft(drafts, file, source, plans))
      return error;
  for (const OutputFile &file : files)
    if (isStream(file.path))
      if (Error error = writeStream(file))
        return at("cannot write '" + file.path + "'", std::move(error));
  return drafts.keep();
}

} // namespace frit::tools
