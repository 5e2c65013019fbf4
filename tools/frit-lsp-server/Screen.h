// Keeps from the language server the text that would crash it.

#ifndef FRIT_TOOLS_FRIT_LSP_SERVER_SCREEN_H
#define FRIT_TOOLS_FRIT_LSP_SERVER_SCREEN_H

namespace frit::tools {

/// From now on, the editor's messages reach standard input through a thread
/// that tries each document first. One that crashes MLIR is cut off at the op
/// at fault, where the server then reports an error.
void screenStandardInput();

} // namespace frit::tools

#endif // FRIT_TOOLS_FRIT_LSP_SERVER_SCREEN_H
