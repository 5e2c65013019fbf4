frit_thin_tool(frit-compile fritCompileMain
  SOURCES FritCompile.cpp Reports.cpp
  LINK FritToolSupport)
