frit_library(FritCompiler
  SOURCES Compiler.cpp EncodeProgram.cpp Limits.cpp ModuleBuilder.cpp
          SourceText.cpp WriteModule.cpp
  LINK FritCodegen FritKernel FritPipelines FritRuntime FritSpirv MLIRParser)
