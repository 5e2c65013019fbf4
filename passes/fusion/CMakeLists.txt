frit_passes(Fusion)

frit_library(FritFusion
  SOURCES CostModel.cpp FuseByClass.cpp Merge.cpp Partition.cpp Prepare.cpp
          SplitReductions.cpp
  LINK FritAnalysis FritView MLIRAnalysis MLIRPass MLIRTransformUtils)
