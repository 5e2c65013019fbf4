// The .safetensors format.

#ifndef FRIT_TOOLS_SUPPORT_SAFETENSORS_H
#define FRIT_TOOLS_SUPPORT_SAFETENSORS_H

#include "tools/support/Array.h"

#include "llvm/Support/JSON.h"

#include <map>

namespace frit::tools {

/// A view of a file's contents. A tensor is looked at only when it is read, so
/// the others may have any type.
class Safetensors {
public:
  static bool matches(llvm::StringRef contents);
  static llvm::Expected<Safetensors> open(llvm::StringRef contents);

  bool contains(llvm::StringRef name) const { return header.get(name); }
  /// The first few names, for a message.
  std::string listNames() const;
  llvm::Expected<Array> read(llvm::StringRef name) const;

private:
  llvm::json::Object header;
  llvm::StringRef data;
};

llvm::Expected<std::string>
writeSafetensors(const std::map<std::string, Array> &arrays);

} // namespace frit::tools

#endif // FRIT_TOOLS_SUPPORT_SAFETENSORS_H
