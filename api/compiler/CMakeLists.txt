frit_library(FritCompiler
  SOURCES Compiler.cpp EncodeProgram.cpp ModuleBuilder.cpp WriteModule.cpp
  LINK FritCodegen FritKernel FritPipelines FritRuntime FritSpirv MLIRParser)
