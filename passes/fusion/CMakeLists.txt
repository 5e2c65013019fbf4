frit_passes(Fusion)

frit_library(FritFusion
  SOURCES Chains.cpp CostModel.cpp Donation.cpp FuseByClass.cpp Merge.cpp
          Partition.cpp PlanScans.cpp Precision.cpp Prepare.cpp Storage.cpp
          WritesInPlace.cpp
  LINK FritAnalysis FritRewriting FritSchedule FritView MLIRAnalysis MLIRPass MLIRTransformUtils)
