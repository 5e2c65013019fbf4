// MLIR as editors save it.
//
// Only a byte-order mark tells the encoding. Nothing is guessed.

#include "api/compiler/SourceText.h"

#include "llvm/Support/ConvertUTF.h"

using namespace llvm;

Expected<std::unique_ptr<MemoryBuffer>> frit::decodeSource(MemoryBufferRef file,
                                                           StringRef kind) {
  StringRef contents = file.getBuffer(), name = file.getBufferIdentifier();
  if (contents.starts_with("FRIT"))
    return createStringError(name + ": expected " + kind +
                             ", found a compiled module");

  ArrayRef<char> bytes(contents.data(), contents.size());
  std::string converted;
  if (hasUTF16ByteOrderMark(bytes)) {
    if (!convertUTF16ToUTF8String(bytes, converted))
      return createStringError(name +
                               ": the file starts as UTF-16, but is not");
    contents = converted;
  }
  constexpr StringLiteral kByteOrderMark = "\xEF\xBB\xBF";
  contents.consume_front(kByteOrderMark);

  std::unique_ptr<MemoryBuffer> copy =
      MemoryBuffer::getMemBufferCopy(contents, name);
  if (!copy)
    report_bad_alloc_error("a copy of the source");
  return copy;
}
