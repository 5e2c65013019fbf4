// The interfaces through which passes see primitives.

#include "dialects/common/Interfaces.h"

#include "dialects/common/Interfaces.cpp.inc"
