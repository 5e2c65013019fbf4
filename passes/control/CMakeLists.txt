frit_passes(Control)

frit_library(FritControlPasses
  SOURCES BatchTrips.cpp Destinations.cpp Hints.cpp LiftScalars.cpp
          LinkSubgraphs.cpp OutlineSubgraphs.cpp Outliner.cpp Ownership.cpp
          ProgramInliner.cpp SimplifyControl.cpp Variables.cpp
  LINK FritControl FritLinalgToFrit FritRangeify FritRewriting FritWork)
