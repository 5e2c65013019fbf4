// Arrays in .safetensors files, which the runtime reads.

#ifndef FRIT_TOOLS_SUPPORT_SAFETENSORS_H
#define FRIT_TOOLS_SUPPORT_SAFETENSORS_H

#include "runtime/Safetensors.h"
#include "tools/support/Array.h"

namespace frit::tools {

using runtime::Safetensors;

bool isSafetensors(llvm::StringRef contents);

/// The result is a view of `contents`.
llvm::Expected<Safetensors> openSafetensors(llvm::StringRef contents);

llvm::Expected<Array> readTensor(const Safetensors &file,
                                 const std::string &name);

llvm::Expected<std::string>
writeSafetensors(const std::map<std::string, Array> &arrays);

} // namespace frit::tools

#endif // FRIT_TOOLS_SUPPORT_SAFETENSORS_H
