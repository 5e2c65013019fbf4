//===- Linker.h - From an object file to a shared object ------------------===//

#ifndef FRIT_API_CODEGEN_LINKER_H
#define FRIT_API_CODEGEN_LINKER_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <string>

namespace frit {

/// Links an x86-64 object on its own. An undefined symbol is an error.
llvm::Expected<std::string> linkSharedObject(llvm::StringRef object);

} // namespace frit

#endif // FRIT_API_CODEGEN_LINKER_H
