// What frit.h calls an artifact.

#ifndef FRIT_API_C_ARTIFACT_H
#define FRIT_API_C_ARTIFACT_H

#include <string>

struct FritArtifact {
  std::string data;
  std::string warnings;
};

#endif // FRIT_API_C_ARTIFACT_H
