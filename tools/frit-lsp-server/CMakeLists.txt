frit_thin_tool(frit-lsp-server fritLspServerMain
  SOURCES FritLspServer.cpp
  LINK FritPipelines MLIRLspServerLib LLVMSupportLSP)
