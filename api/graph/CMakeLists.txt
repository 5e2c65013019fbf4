frit_library(FritGraph
  SOURCES Elementwise.cpp Fused.cpp Graph.cpp Rules.cpp
  LINK FritAxis FritCompiler FritFused FritPw FritView)
target_include_directories(FritGraph PUBLIC ${PROJECT_SOURCE_DIR}/runtime)
