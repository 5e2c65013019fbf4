frit_passes(LinalgToFrit)
frit_library(FritLinalgToFrit
  SOURCES Affine.cpp Assertions.cpp Bodies.cpp Branches.cpp Counters.cpp
          Domain.cpp ExtensionAttention.cpp ExtensionDialects.cpp
          ExtensionSorts.cpp Extensions.cpp LinalgToFrit.cpp Loops.cpp
          Packing.cpp ShapeTensors.cpp Signs.cpp Sizes.cpp Structured.cpp
          Tensors.cpp
  LINK FritBuilder FritFused FritKernel FritRewriting MLIRControlFlowDialect
       MLIRLinalgDialect MLIRMLProgramDialect MLIRPass MLIRTransformUtils)
