frit_thin_tool(frit-opt fritOptMain
  SOURCES FritOpt.cpp
  LINK FritToolSupport MLIROptLib MLIRTransforms)
