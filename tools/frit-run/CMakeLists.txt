frit_thin_tool(frit-run fritRunMain
  SOURCES Call.cpp Check.cpp FritRun.cpp Function.cpp GuardPages.cpp Inputs.cpp
          Outputs.cpp Profile.cpp Program.cpp Seed.cpp SeedSizes.cpp
  LINK FritEmulator FritSimulator FritToolSupport FritTune)
